#include "compiler/Frontend/Activations.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <array>
#include <numbers>

using namespace mlir;

namespace lanewise::frontend {
namespace {

/// ln(1 + u) / u, interpolated at the Chebyshev points of [0, 1]. The highest power comes first.
constexpr std::array log1pTerms{0.005126102F, -0.029074065F, 0.07751609F,
                                -0.13602248F, 0.19076881F,   -0.24835399F,
                                0.3331812F,   -0.49999446F,  0.99999994F};

/// ln 2 in two parts. The first has 9 bits, so its product with an exponent is exact.
constexpr float ln2High = 355.0F / 512;
constexpr auto ln2Low = static_cast<float>(std::numbers::ln2 - ln2High);

class Activations {
public:
  Activations(OpBuilder &builder, Location loc, Type type)
      : builder(builder), loc(loc), type(type) {}

  Value sigmoid(Value x) {
    const Value one = real(1);
    const Value decay = make<math::ExpOp>(make<arith::NegFOp>(x));
    return make<arith::DivFOp>(one, make<arith::AddFOp>(one, decay));
  }

  Value silu(Value x) { return make<arith::MulFOp>(x, sigmoid(x)); }

  /// max(x, 0) + ln(1 + exp(-|x|)), which is x itself above 20. It takes no `log`: 1 + u would lose
  /// a small u, and a GPU's logarithm has only an absolute bound on its error near 1.
  Value softplus(Value x) {
    if (type.isF64())
      return softplusOfDouble(x);
    const Value u = expOfNegative(make<arith::NegFOp>(make<math::AbsFOp>(x)));
    Value ratio = real(log1pTerms.front());
    for (const float term : ArrayRef(log1pTerms).drop_front())
      ratio = multiplyAdd(ratio, u, real(term));
    return multiplyAdd(ratio, u, make<arith::MaxNumFOp>(x, real(0)));
  }

private:
  template <typename Op, typename... Args> Value make(Args... args) {
    return Op::create(builder, loc, args...);
  }

  Value real(float value) { return make<arith::ConstantOp>(builder.getFloatAttr(type, value)); }

  /// What 1 + u rounds away, over that sum, is what its logarithm then lacks.
  Value softplusOfDouble(Value x) {
    const Value one = real(1);
    const Value u = make<math::ExpOp>(x);
    const Value sum = make<arith::AddFOp>(one, u);
    const Value lost = make<arith::SubFOp>(u, make<arith::SubFOp>(sum, one));
    const Value rough = make<math::LogOp>(sum);
    const Value log = make<arith::AddFOp>(rough, make<arith::DivFOp>(lost, sum));
    const Value linear = make<arith::CmpFOp>(arith::CmpFPredicate::OGT, x, real(20));
    return make<arith::SelectOp>(linear, x, log);
  }

  Value multiplyAdd(Value x, Value y, Value z) {
    return make<arith::AddFOp>(make<arith::MulFOp>(x, y), z);
  }

  /// The error of a GPU's `exp` grows with its argument, so this takes out a power of two first.
  Value expOfNegative(Value x) {
    const Value scaled = make<arith::MulFOp>(x, real(std::numbers::log2e_v<float>));
    const Value power = make<math::CeilOp>(make<arith::MaxNumFOp>(scaled, real(-126)));
    const Value rough = multiplyAdd(power, real(-ln2High), x);
    const Value rest = make<math::ExpOp>(multiplyAdd(power, real(-ln2Low), rough));
    return make<arith::MulFOp>(rest, make<math::Exp2Op>(power));
  }

  OpBuilder &builder;
  Location loc;
  Type type;
};

} // namespace

Value buildActivation(OpBuilder &builder, Location loc, StringRef name, Value x) {
  Activations activations(builder, loc, x.getType());
  if (name == "sigmoid")
    return activations.sigmoid(x);
  if (name == "silu")
    return activations.silu(x);
  return name == "softplus" ? activations.softplus(x) : Value();
}

} // namespace lanewise::frontend
