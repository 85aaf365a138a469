#include "templates/Kit/Masks/Bounds.h"

#include "templates/Kit/Mods/Inline.h"

using namespace mlir;

namespace lanewise {

Bounds::Bounds(KernelBuilder &k, lw::Attends op, const Sequence &sequence)
    : k(k), block(op.getBounds().front()) {
  bind(lw::B, sequence.batch);
  bind(lw::QLen, sequence.qLen);
  bind(lw::KvLen, sequence.kvLen);
  bind(lw::QStart, sequence.qStart);
  bind(lw::KvStart, sequence.kvStart);
}

Type Bounds::typeOf(lw::Attends op, const lw::Probe &probe) {
  return op.getBounds().getArgument(probe.argument).getType();
}

void Bounds::bind(lw::ModArg name, const Ends &ends) {
  known.map(block.getArgument(2 * name), Value(ends.least.i64()));
  known.map(block.getArgument(2 * name + 1), Value(ends.greatest.i64()));
}

void Bounds::bind(const lw::Probe &probe, const Ends &ends) {
  known.map(block.getArgument(probe.argument), Value(ends.least));
  known.map(block.getArgument(probe.argument + 1), Value(ends.greatest));
}

Ends Bounds::widest(const lw::Probe &probe) const {
  const Type type = block.getArgument(probe.argument).getType();
  return {k.constant(type, probe.least), k.constant(type, probe.greatest)};
}

Vals Bounds::results(unsigned first, unsigned count) {
  return inlineMod(k, block, block.getTerminator()->getOperands().slice(first, count), known);
}

Val Bounds::value(const lw::Probe &probe) { return results(probe.result, 1)[0]; }

Ends Bounds::tableEnds(const lw::Probe &probe, const Val &wanted) {
  constexpr int mostElements = 256;
  const Vals ends = results(probe.result + 1, 2 * probe.rank);
  SmallVector<Ends> box;
  Val elements = k.i32(1);
  for (unsigned axis = 0; axis < probe.rank; ++axis) {
    box.push_back({ends[2 * axis], ends[2 * axis + 1]});
    const Val span = box.back().greatest - box.back().least; // Negative where it wraps.
    const Val side = select(span < 0, mostElements, min(span, mostElements)).i32() + 1;
    elements = min(elements * side, mostElements + 1);
  }
  Extremes found(k, block.getArgument(probe.argument).getType());
  k.when(
      wanted & (elements <= mostElements),
      [&] {
        forEachIn(k, box, [&](const Vals &indices) {
          Bounds element = *this;
          for (auto [axis, index] : llvm::enumerate(indices))
            element.known.map(block.getArgument(probe.argument + 2 + axis), Value(index));
          found.include(element.value(probe));
        });
      },
      [&] { found.include(widest(probe)); });
  return found.ends();
}

Verdict Bounds::verdict() {
  const Vals answers = results(0, lw::boundsResults);
  return {answers[0], answers[1]};
}

} // namespace lanewise
