#include "templates/Kit/Feeds/Loader.h"

#include "templates/Kit/Ir/Lanes.h"

namespace lanewise {

tile::GatherOp gatherRows(KernelBuilder &k, const Val &buffer, const RowTensor &tensor,
                          llvm::function_ref<Access(Val)> row) {
  const int gpuRun = tile::isE4m3(tile::elementOf(buffer.type())) ? 16 : 8;
  const int cols = tensor.cols, bytes = tile::bytesOf(tensor.element);
  const bool padded = tile::shapeOf(buffer.type()).col > cols;
  return k.gather(buffer, tensor.element, k.target.lanes == 1 ? cols : gpuRun,
                  [&](Val index, Val col) {
                    Access run = row(index);
                    run.address = run.address + (col * bytes).u64();
                    if (padded)
                      run.valid = run.valid & (col < cols);
                    if (tensor.allCols % cols != 0) // The last slice may reach past the row's end.
                      run.valid = run.valid & (tensor.firstCol + col < tensor.allCols);
                    return run;
                  });
}

int Loader::stagesOf(Input input) const {
  if (!k.target.roles)
    return 1;
  if (input == Input::Query)
    return schedule.queryStages;
  return input == Input::Aux ? schedule.auxStages : schedule.stages;
}

Vals Loader::allocate(Input input) const {
  const int stages = stagesOf(input);
  if (input == Input::Aux)
    return llvm::map_to_vector<4>(staged, [&](const StagedValue &entry) {
      const tile::Coord shape = entry.shape(schedule);
      return k.alloc(stages, shape.row, shape.col, entry.storage());
    });
  return {k.alloc(stages, input == Input::Query ? schedule.rows : schedule.cols,
                  input == Input::Values ? tensors.width : tensors.depth, tensors.operand)};
}

Val Loader::allocateTransposed() const {
  return k.alloc(transposedStages, tensors.width, schedule.cols, tensors.operand);
}

Val Loader::needsAux(const KvTile &tile) const {
  if (staged.empty())
    return k.flag(false);
  return areOfMask(staged) ? !tile.full : k.flag(true);
}

bool Loader::gathers(Input input) const {
  if (input == Input::Aux)
    return !schedule.staged.empty() && !schedule.auxByTma;
  if (!k.target.tma || tensors.widens(input == Input::Query ? tensors.q : tensors.k))
    return true;
  if (input == Input::Query)
    return schedule.planned(); // Its rows cover several heads.
  // A prefill's tiles start at multiples of their width. Several warps are there to gather.
  return tensors.geometry.paged() && (!schedule.isPrefill() || schedule.loaders > k.target.lanes ||
                                      !tensors.geometry.pagesSuitTiles(schedule.cols));
}

void Loader::checkPages(ContentCheck &check, const Work &work, const KvTile &tile) const {
  if (!checksPages())
    return;
  // The walk skips a tile that is all behind the window, so its last key is in use.
  const Val end = min(tile.begin + schedule.cols, work.kvEnd);
  tensors.sequences.requireFewPages(check, work, max(tile.begin, tensors.firstKey(k, work)), end,
                                    laneId(k), k.target.lanes, schedule.cols);
}

Val Loader::hasLostPages(const ContentCheck &check, const KvTile &tile) const {
  Var lost = k.flag(false);
  if (checksPages())
    k.when(!tile.more, [&] { lost = !wholeTeam(k, check.passes(), k.target.lanes); });
  return lost;
}

void Loader::fill(Input input, const Vals &buffers, const Work &work, const KvTile &tile,
                  const Ring *ring) const {
  if (input == Input::Query)
    return fillQuery(buffers[0], work, ring);
  if (input != Input::Aux)
    return fillCache(input, buffers[0], work, tile.begin, ring);
  for (size_t i = 0; i < staged.size(); ++i)
    k.when(staged[i].isOfMask() ? !tile.full : k.flag(true), [&] {
      staged[i].fill(k, schedule, buffers[i], work, tile.begin, ring, tensors.q.tokens());
    });
}

void Loader::fillQuery(const Val &buffer, const Work &work, const Ring *ring) const {
  if (!gathers(Input::Query))
    return tensors.q.tmaLoad(k, *ring, buffer, work.batch, work.head, work.rowBegin);
  gatherRows(k, buffer, tensors.q, [&](Val index) { return work.rowIn(k, tensors.q, index); });
}

void Loader::fillCache(Input input, const Val &buffer, const Work &work, const Val &begin,
                       const Ring *ring) const {
  const RowTensor tensor =
      input == Input::Keys ? tensors.k : tensors.sliceOf(tensors.v, work.slice);
  const Val firstKey = tensors.firstKey(k, work);
  auto gather = [&] {
    gatherRows(k, buffer, tensor, [&](Val index) {
      const Val kv = begin + index;
      const Access row = tensors.sequences.row(k, tensor, work, work.kvHead, kv);
      return Access{row.address, row.valid & (kv >= firstKey) & (kv < work.kvEnd)};
    }).setBlocking(ring && !ring->gathers());
  };
  if (gathers(input))
    return gather();

  // A TMA tile brings along whatever lies beside the sequence. The mask replaces the scores of such
  // keys, but a weight of 0 times a NaN in V is NaN, so those tiles of V are gathered with zeros.
  const int pageSize = tensors.geometry.pageSize;
  Val clean = k.flag(true);
  if (input == Input::Values)
    clean = (begin >= firstKey) &
            ((begin + schedule.cols <= work.kvLen) |
             (pageSize > 0 ? k.flag(false)
                           : work.kvStart + work.kvLen == k.intArgument(tensor.tokens())));
  auto tmaLoad = [&] {
    if (pageSize == 0)
      return tensor.tmaLoad(k, *ring, buffer, work.batch, work.kvHead, work.kvStart + begin);
    Vals pages; // One outside the cache gives zeros.
    for (int first = 0; first < schedule.cols; first += pageSize)
      pages.push_back(tensors.sequences.pageOf(k, work, begin + first));
    const int count = static_cast<int>(pages.size());
    for (int i = 0; i < count; ++i)
      tensor.tmaLoad(k, *ring, buffer, pages[i], work.kvHead, begin % pageSize, i, count);
  };
  k.when(clean, tmaLoad, gather);
}

} // namespace lanewise
