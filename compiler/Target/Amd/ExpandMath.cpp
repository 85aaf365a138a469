#include "compiler/Target/Gpu/ExpandMath.h"

#include "compiler/Target/Amd/Passes.h"
#include "compiler/Target/Gpu/E4m3.h"
#include "dialects/Amd/Amd.h"

using namespace mlir;

namespace lanewise {

#define GEN_PASS_DEF_EXPANDAMDMATH
#include "compiler/Target/Amd/Passes.h.inc"

namespace {

using amd::Function;

template <Function Which> Val approx(const Val &x) {
  return x.emitter().fold<amd::ApproxOp>(Which, x);
}

/// The unit takes a subnormal for zero, so one goes in times 2^24, and `undo` mends the result.
template <Function Which> Val withSubnormals(const Val &x, Val (*undo)(const Val &)) {
  const Val tiny = abs(x) < 0x1p-126;
  const Val result = approx<Which>(select(tiny, x * 0x1p24, x));
  return select(tiny, undo(result), result);
}

Val logarithm(const Val &x) {
  return withSubnormals<Function::Log2>(x, [](const Val &y) { return y - 24.0; });
}

Val inverseRoot(const Val &x) {
  return withSubnormals<Function::Rsqrt>(x, [](const Val &y) { return y * 0x1p12; });
}

Val root(const Val &x) {
  return withSubnormals<Function::Sqrt>(x, [](const Val &y) { return y * 0x1p-12; });
}

constexpr MathUnit unit = {.exp2 = approx<Function::Exp2>,
                           .rcp = approx<Function::Rcp>,
                           .log2 = logarithm,
                           .rsqrt = inverseRoot,
                           .sqrt = root,
                           .sin = approx<Function::Sin>,
                           .cos = approx<Function::Cos>};

struct ExpandAmdMath : impl::ExpandAmdMathBase<ExpandAmdMath> {
  void runOnOperation() override {
    expandMath(getOperation(), unit, [](Emitter &e, Operation *op) { return expandE4m3(e, op); });
  }
};

} // namespace
} // namespace lanewise
