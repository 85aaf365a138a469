#include "templates/Attention/Work.h"

#include "llvm/Support/FormatVariadic.h"

namespace lanewise {

DenseOrder::DenseOrder(const Operands &tensors, const AttentionSchedule &schedule,
                       const Target &target)
    : tensors(tensors), rows(schedule.rows), persistent(target.roles) {
  using llvm::formatv;
  tiles = formatv("ceildiv({0}, {1})", tensors.q.tokens(), rows);
  heads = formatv("({0} * {1})", tensors.q.batches(), tensors.q.heads());
  total = formatv("({0} * {1})", tiles, heads);
  group = formatv("({0} / {1})", tensors.q.heads(), tensors.k.heads());

  const int keyBytes = (tensors.k.cols + tensors.v.cols) * tile::bytesOf(tensors.k.element);
  const Formula cached =
      formatv("{0} / ({1} * {2}) * {3}", target.cacheBytes, tensors.k.tokens(), keyBytes, group);
  // The back and forth evens costs out only where a section lasts about two rounds or more.
  const Formula fitting = formatv("max(1, max({0}, 2 * cores / {1}))", cached, tiles);
  span = formatv("ceildiv({0}, ceildiv({0}, {1}))", heads, fitting);
}

Formula DenseOrder::grid() const { return persistent ? "min(cores, " + total + ")" : total; }

Work DenseOrder::decode(KernelBuilder &k, const Val &index) const {
  const Val tileCount = k.intArgument(tiles);
  const Val headCount = k.intArgument(heads);
  const Val sectionHeads = k.intArgument(span);
  const Val section = index / (sectionHeads * tileCount);
  const Val within = index - section * sectionHeads * tileCount;
  const Val firstHead = section * sectionHeads;
  const Val headsHere = min(sectionHeads, headCount - firstHead);
  const Val rank = within / headsHere;
  const Val flatHead = firstHead + within - rank * headsHere;

  const Val sectionsLeft = k.intArgument("ceildiv(" + heads + ", " + span + ") - 1") - section;
  const Val fromEnd = select((sectionsLeft & 1) == 0, rank, tileCount - 1 - rank);
  // Tiles are counted from the last query, so the ragged one is the cheapest under a causal mask.
  const Val qEnd = k.intArgument(tensors.q.tokens()) - fromEnd * rows;

  const Val perBatch = k.intArgument(tensors.q.heads());
  const Val batch = flatHead / perBatch;
  const Val capacity = k.intArgument(tensors.k.tokens());
  const Val kvLen = k.readIf(k.intArgument("kv_lens.given") != 0,
                             k.wideArgument("kv_lens.address") + batch.u64() * 4, capacity);
  return unpack(k, {batch, flatHead - batch * perBatch, max(qEnd - rows, 0), qEnd,
                    clamp(kvLen, 0, capacity)});
}

void DenseOrder::forEach(KernelBuilder &k, llvm::function_ref<void(const Work &)> body) const {
  if (!persistent)
    return body(decode(k, k.blockId()));
  Var round = k.i32(0);
  Var place = k.blockId();
  auto index = [&] { return round * k.blockCount() + place; };
  k.loop([&] { return index() < k.intArgument(total); },
         [&] {
           body(decode(k, index()));
           round = round + 1;
           place = k.blockCount() - 1 - place;
         });
}

Vals DenseOrder::pack(const Work &work) {
  return {work.batch, work.head, work.qBegin, work.qEnd, work.kvLen};
}

Work DenseOrder::unpack(KernelBuilder &k, const Vals &message) const {
  return {.batch = message[0],
          .head = message[1],
          .kvHead = message[1] / k.intArgument(group),
          .qBegin = message[2],
          .qEnd = message[3],
          .qLen = k.intArgument(tensors.q.tokens()),
          .kvLen = message[4],
          .qStart = k.i32(0),
          .kvStart = k.i32(0)};
}

} // namespace lanewise
