#include "compiler/Target/Nvidia/E4m3.h"

#include "compiler/Target/Gpu/E4m3.h"
#include "compiler/Target/Nvidia/Chip.h"
#include "dialects/Ptx/Ptx.h"

using namespace mlir;

namespace lanewise {
namespace {

Val inBothHalves(Emitter &e, uint32_t bits) { return e.i32(static_cast<int32_t>(bits * 0x10001)); }

/// `pair` is the low 16 bits.
Val widenByUnit(const Val &pair, Type half) {
  Emitter &e = pair.emitter();
  const Val halves = e.fold<ptx::UnpackE4m3Op>(pair.to(e.getI16Type()));
  if (half.isF16())
    return halves;
  // Three bits of fraction fit the upper half of an f32.
  auto wide = [&](const Val &bits) {
    return bits.to(e.getI16Type()).as(e.getF16Type()).f32().as(e.getI32Type());
  };
  return e.fold<ptx::PermuteOp>(wide(halves), wide(halves >> 16), e.i32(0x7632));
}

/// Moves the fields into place and multiplies by the difference of the biases, which is right for
/// subnormals too. A NaN comes out as 480, so it alone overflows when multiplied by `probe`, and
/// adding 0 times that product brings it back.
Val widenByBits(const Val &word, int pair, Type half) {
  struct Format {
    int shift;
    uint32_t fields, rebias, probe;
  };
  constexpr Format f16 = {7, 0xbf80, /*2^8*/ 0x5c00, /*1.125 * 2^7*/ 0x5880};
  constexpr Format bf16 = {4, 0x87f0, /*2^120*/ 0x7b80, /*1.125 * 2^119*/ 0x7b10};
  const Format &format = half.isF16() ? f16 : bf16;
  Emitter &e = word.emitter();
  auto times = [&](const Val &x, uint32_t factor) {
    return e.fold<ptx::FmaPairsOp>(half, x, inBothHalves(e, factor), inBothHalves(e, 0x8000));
  };
  const Val signExtended = e.fold<ptx::PermuteOp>(word, word, e.i32(pair == 0 ? 0x9180 : 0xb3a2));
  const Val value =
      times((signExtended << format.shift) & inBothHalves(e, format.fields), format.rebias);
  return e.fold<ptx::FmaPairsOp>(half, times(value, format.probe), e.i32(0), value);
}

Vals roundByUnit(const Vals &floats) {
  Vals numbers;
  while (numbers.size() < floats.size()) {
    const ArrayRef<Val> next = ArrayRef(floats).drop_front(numbers.size()).take_front(2);
    const Val pair = next.front().emitter().fold<ptx::PackE4m3Op>(next.front(), next.back());
    numbers.push_back(pair);
    if (next.size() == 2)
      numbers.push_back(pair >> 8);
  }
  return numbers;
}

} // namespace

std::array<Val, 2> widenE4m3(const Target &target, const Val &word, Type half) {
  if (isSm90OrLater(target))
    return {widenByUnit(word, half), widenByUnit(word >> 16, half)};
  return {widenByBits(word, 0, half), widenByBits(word, 1, half)};
}

Val expandE4m3(const Target &target, Emitter &e, Operation *op) {
  return expandE4m3(e, op, isSm90OrLater(target) ? RoundToE4m3(roundByUnit) : nullptr);
}

} // namespace lanewise
