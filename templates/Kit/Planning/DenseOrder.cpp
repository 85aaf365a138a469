#include "templates/Kit/Planning/DenseOrder.h"

#include "templates/Kit/Mods/AuxTensor.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace lanewise {

DenseOrder::DenseOrder(lw::Attends op, const Operands &tensors, const TileSchedule &schedule,
                       const MaskAids &aids, const Target &target)
    : tensors(tensors), list(aids.list), rows(schedule.rows), persistent(target.roles) {
  tiles = formatv("ceildiv({0}, {1})", tensors.q.tokens(), rows);
  heads = formatv("({0} * {1})", tensors.q.batches(), tensors.q.heads());
  total = formatv("({0} * {1})", tiles, heads);
  if (list)
    queue = list->counter();
  else if (aids.summaries)
    queue = aids.summaries->counter();
  // Small sections read less twice. With no queue, large ones even out costs that follow no rule.
  const int room = aids.any() && !aids.summaries ? target.cacheBytes : target.cacheBytes / 8 * 3;
  const Formula cached = formatv("{0} / ({1} * {2}) * {3}", room, tensors.k.tokens(),
                                 tensors.keyBytes(), tensors.group());
  // The back and forth evens costs out only where a section lasts about two rounds or more.
  Formula fitting = formatv("max(1, max({0}, 2 * cores / {1}))", cached, tiles);
  // With no mask all tiles cost the same, so those that read the same keys can run side by side. So
  // should a few that may read the same tiles of an aux tensor.
  if (op.getMask().empty())
    fitting = schedule.staged.empty() ? "1" : "8";
  // A dear strip of a late section would start late. Blocks still share each head's keys.
  if (list)
    fitting = "max(16, " + fitting + ")";
  const llvm::SmallVector<lw::AuxLoadOp> loads = auxLoadsOf(op);
  for (const int index : schedule.staged)
    batchFirst |= variesWith(loads[index], "h") && !variesWith(loads[index], "b");
  span = formatv("ceildiv({0}, ceildiv({0}, {1}))", heads, fitting);
}

Formula DenseOrder::grid() const { return persistent ? "min(cores, " + total + ")" : total; }

Work DenseOrder::decode(KernelBuilder &k, const Val &index) const {
  const Place place =
      placeInSections(index, k.intArgument(heads), k.intArgument(tiles), k.intArgument(span),
                      k.intArgument(formatv("ceildiv({0}, {1})", heads, span)));
  const Val inner = k.intArgument(batchFirst ? tensors.q.batches() : tensors.q.heads());
  const Val slow = place.head / inner;
  const Val fast = place.head - slow * inner;
  const Val batch = batchFirst ? fast : slow, head = batchFirst ? slow : fast;
  if (list) {
    const Val slices = k.intArgument(list->heads);
    const Val slice = min(batch, k.intArgument(list->batches) - 1) * slices + min(head, slices - 1);
    const Val first = slice * k.intArgument(tiles);
    const Val tile = list->header(k, first + place.fromEnd).ranked;
    return listedAt(k, batch, head, tile, first + tile);
  }
  const Sequence sequence = tensors.sequences.at(k, batch);
  const Val end = sequence.qLen - place.fromEnd * rows;
  return unpack(k, {batch, head, max(end - rows, 0), end, sequence.kvLen});
}

Work DenseOrder::listedAt(KernelBuilder &k, const Val &batch, const Val &head, const Val &tile,
                          const Val &strip) const {
  const Sequence sequence = tensors.sequences.at(k, batch);
  const Val begin = tile * rows;
  return unpack(k, {batch, head, begin, min(begin + rows, sequence.qLen), sequence.kvLen, strip});
}

void DenseOrder::atStrip(KernelBuilder &k, const Val &strip,
                         llvm::function_ref<void(const Work &)> body) const {
  const Val slice = strip / k.intArgument(tiles), slices = k.intArgument(list->heads);
  body(listedAt(k, slice / slices, slice % slices, strip % k.intArgument(tiles), strip));
}

void DenseOrder::forEach(KernelBuilder &k, llvm::function_ref<void(const Work &)> body) const {
  if (!persistent)
    return body(decode(k, k.blockId()));
  Var round = k.i32(0);
  Var index = k.blockId();
  k.loop([&] { return index < k.intArgument(total); },
         [&] {
           body(decode(k, index));
           const Val counter = k.wideArgument(queue);
           auto claim = [&] {
             k.make<tile::AwaitPriorOp>();
             index = k.blockCount() + k.claim(counter);
           };
           k.when(counter != 0, claim, [&] { index = nextBackAndForth(k, index, round); });
           round = round + 1;
         });
}

Vals DenseOrder::pack(const Work &work) const {
  Vals message = {work.batch, work.head, work.rowBegin, work.rowEnd, work.kvLen};
  if (list)
    message.push_back(work.strip);
  return message;
}

Work DenseOrder::unpack(KernelBuilder &k, const Vals &message) const {
  Work work;
  work.batch = message[0];
  work.head = message[1];
  work.rowBegin = message[2];
  work.rowEnd = message[3];
  work.kvLen = work.kvEnd = message[4];
  work.strip = list ? message[5] : Val();
  work.kvHead = work.head / k.intArgument(tensors.group());
  work.qLen = k.intArgument(tensors.q.tokens());
  work.qStart = work.kvStart = work.kvBegin = work.split = work.part = k.i32(0);
  work.heads = work.splits = k.i32(1);
  return work;
}

} // namespace lanewise
