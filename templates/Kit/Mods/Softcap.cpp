// A score mod with one `cap * tanh(gain * x)` of the score. Well under the cap, that is a short
// polynomial in x, with both factors in its coefficients. A longer one reaches past the cap.

#include "templates/Kit/Mods/AnyMod.h"
#include "templates/Kit/Mods/Forms.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace lanewise {
namespace {

struct Form {
  Value inner, argument, tanh, outer; ///< x, gain * x, the tanh, and that times the cap.
};

Val oddPolynomial(const Vals &coefficients, const Val &x) {
  // LLVM would take a plain product for another way's, do them all first, and spill.
  const Val square = fma(x, x, 0.0);
  Val sum = coefficients.back();
  for (const Val &coefficient : llvm::drop_begin(llvm::reverse(coefficients)))
    sum = fma(sum, square, coefficient);
  return x * sum;
}

class Softcap final : public AnyMod {
public:
  Softcap(const AnyMod &any, Form form) : AnyMod(any), form(form) {
    const Val one = k.f32(1);
    gain = valueWith(form.argument, tiles.ofWork(), form.inner,
                     form.inner == score() ? scaling.times(one) : one);
    cap = valueWith(form.outer, tiles.ofWork(), form.tanh, one);
    Val power = cap * gain;
    for (const double term : series) {
      coefficients.push_back(power * term);
      power = power * (gain * gain);
    }
    // Past these sizes a coefficient could leave the range of a float.
    auto isModerate = [](const Val &x) { return (abs(x) > 0x1p-14) & (abs(x) < 0x1p14); };
    limit = select(isModerate(gain) & isModerate(cap), reach / abs(gain), -1.0);
  }

  Scores apply(const Val &products, const Val &begin, const Vals &buffers) const override {
    const TileMod::Keys keys = tiles.keysFrom(begin, buffers);
    const bool ofProducts = form.inner == score();
    Var values = ofProducts ? products : valuesOf(form.inner, keys, products);
    auto nearZero = [&] {
      values = k.map({values}, [&](const Vals &x) { return oddPolynomial(coefficients, x[0]); });
    };
    auto nearCap = [&] {
      Vals terms;
      for (const double term : longSeries)
        terms.push_back(cap * term);
      values = k.map({values},
                     [&](const Vals &x) { return oddPolynomial(terms, fma(x[0], gain, 0.0)); });
    };
    auto anywhere = [&] {
      values = ofProducts ? valuesOf(form.outer, keys, products)
                          : valuesOf(form.outer, keys, products, form.inner, values);
    };
    const Val largest =
        k.reduce(tile::Reduction::Max, k.map({values}, [](const Vals &x) { return abs(x[0]); }),
                 k.perThread(products.type()));
    const auto passes = [&](const Val &bound) {
      return k.any(k.map({largest}, [&](const Vals &x) { return x[0] > bound; }));
    };
    k.when(
        passes(limit), [&] { k.when(passes(limit * (longReach / reach)), anywhere, nearCap); },
        nearZero);
    return {.values = valuesOf(result(), keys, products, form.outer, values),
            .mayClimb = tiles.biasesByPosition()};
  }

private:
  /// In odd powers. Up to its reach, each is tanh to a relative 2^-19.
  static constexpr std::array series = {1.0, -0.333281587, 0.132053487, -0.044750263};
  static constexpr std::array longSeries = {
      1.0, -0.333305156, 0.132967625, -0.0523403697, 0.0183733418, -0.0047007829, 0.000599039166};
  static constexpr double reach = 0.5, longReach = 1.25;

  Form form;
  Val gain, cap;
  Vals coefficients;
  Val limit; ///< Of the size of x.
};

} // namespace

std::unique_ptr<ScoreMod> asSoftcap(const AnyMod &any) {
  auto isUniform = [&](Value value) { return any.levelOf(value) == TileMod::Level::Work; };
  const auto all = llvm::filter_to_vector(opsOnScore(*any.score().getParentBlock()),
                                          llvm::IsaPred<math::TanhOp>);
  if (all.size() != 1 || !all[0]->getResult(0).getType().isF32())
    return nullptr;
  const Value argument = all[0]->getOperand(0);
  Form form{withoutFactors(argument, isUniform), argument, all[0]->getResult(0)};
  form.outer = form.tanh;
  while (form.outer.hasOneUse() && scaledBy(*form.outer.user_begin(), isUniform) == form.outer)
    form.outer = form.outer.user_begin()->getResult(0);
  return std::make_unique<Softcap>(any, form);
}

} // namespace lanewise
