#include "templates/Kit/Masks/Extremes.h"

#include "templates/Kit/Ir/Lanes.h"

using namespace mlir;

namespace lanewise {

Extremes::Extremes(KernelBuilder &k, Type type)
    : least(k.constant(type, llvm::maxIntN(type.getIntOrFloatBitWidth()))),
      greatest(k.constant(type, llvm::minIntN(type.getIntOrFloatBitWidth()))) {}

void Extremes::include(const Ends &more) {
  least = min(least, more.least);
  greatest = max(greatest, more.greatest);
}

Ends Extremes::ofAllLanes(KernelBuilder &k) const {
  return {acrossLanes(k, least, min), acrossLanes(k, greatest, max)};
}

void dealToLanes(KernelBuilder &k, int count, function_ref<void(Val)> body) {
  if (k.target.lanes == 1)
    return k.forRange(k.i32(0), count, 1, body);
  // Unrolled, so that a lane's reads are in flight together.
  for (int first = 0; first < count; first += k.target.lanes)
    body(laneId(k) + first);
}

void forEachIn(KernelBuilder &k, ArrayRef<Ends> box, function_ref<void(const Vals &)> body) {
  if (box.empty())
    return body({});
  const Ends &side = box.front();
  const auto at = [&](const Val &index) {
    forEachIn(k, box.drop_front(), [&](Vals rest) {
      rest.insert(rest.begin(), index);
      body(rest);
    });
  };
  if (Value(side.least) == Value(side.greatest))
    return at(side.least);
  // The count starts at 0, since the side may end at its type's limit.
  k.forRange(k.i32(0), (side.greatest - side.least).i32() + 1, 1,
             [&](const Val &step) { at(side.least + step.to(side.least.type())); });
}

} // namespace lanewise
