#include "templates/Attention/Output.h"

namespace lanewise {

Output::Output(KernelBuilder &k, const Operands &tensors, const TileSchedule &schedule,
               const Descales *descales)
    : slices(schedule.slices, k.fill(k.tileType(schedule.rows, tensors.width), 0)), k(k),
      descales(descales) {
  if (tile::isE4m3(tensors.operand))
    owed.emplace(k.fill(k.perRow(slices[0].type()), 1));
}

Val Output::start(const Val &weights, const Val &values) const {
  return k.matmul(weights, {values, /*transposed=*/inE4m3()}, joins() ? Val() : Val(slices[0]));
}

void Output::add(int slice, const Val &product, const Val &gain) {
  Var &sums = slices[slice];
  if (!joins())
    sums = product;
  else if (!inE4m3())
    sums = k.map({product, sums}, [&](const Vals &x) { return fma(x[0], gain, x[1]); });
  else
    sums = k.map({product, sums, *owed}, [&](const Vals &x) {
      return byBlock() ? fma(x[0], gain, x[1] * x[2]) : fma(x[1], x[2], x[0]);
    });
}

void Output::shrink(const Val &factors) {
  if (inE4m3())
    *owed = factors;
  else
    slices[0] = scaleRows(k, slices[0], factors);
}

void Output::finish() {
  if (descales && !byBlock())
    multiply(descales->ofValues(k.i32(0)));
}

void Output::multiply(const Val &factor) {
  for (Var &sums : slices)
    sums = k.map({sums}, [&](const Vals &x) { return x[0] * factor; });
}

} // namespace lanewise
