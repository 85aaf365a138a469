#include "compiler/Target/Gpu/ExpandMath.h"
#include "compiler/Target/Nvidia/Chip.h"
#include "compiler/Target/Nvidia/E4m3.h"
#include "compiler/Target/Nvidia/Passes.h"
#include "dialects/Ptx/Ptx.h"

#include <numbers>

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_EXPANDNVIDIAMATH
#include "compiler/Target/Nvidia/Passes.h.inc"

namespace {

using ptx::Function;

template <Function Which> Val approx(const Val &x) {
  return x.emitter().fold<ptx::ApproxOp>(Which, x);
}

template <Function Which> Val ofTurns(const Val &turns) {
  return approx<Which>(turns * (2 * std::numbers::pi));
}

constexpr MathUnit unit = {.exp2 = approx<Function::Ex2>,
                           .rcp = approx<Function::Rcp>,
                           .log2 = approx<Function::Lg2>,
                           .rsqrt = approx<Function::Rsqrt>,
                           .sqrt = approx<Function::Sqrt>,
                           .sin = ofTurns<Function::Sin>,
                           .cos = ofTurns<Function::Cos>,
                           .tanh = approx<Function::Tanh>};

/// As a shift, it merges with the unpacking of a pair into one instruction.
Val widenBf16(Emitter &e, Operation *op) {
  auto widen = dyn_cast<arith::ExtFOp>(op);
  if (!widen || !widen.getIn().getType().isBF16() || !widen.getType().isF32())
    return {};
  return (e.wrap(widen.getIn()).as(e.getI16Type()).i32() << 16).as(e.getF32Type());
}

struct ExpandNvidiaMath : impl::ExpandNvidiaMathBase<ExpandNvidiaMath> {
  using Base::Base;

  void runOnOperation() override {
    const Target *chip = findChip(getOperation(), target);
    if (!chip)
      return signalPassFailure();
    expandMath(getOperation(), unit, [&](Emitter &e, Operation *op) {
      const Val widened = widenBf16(e, op);
      return widened.exists() ? widened : expandE4m3(*chip, e, op);
    });
  }
};

} // namespace
} // namespace lanewise
