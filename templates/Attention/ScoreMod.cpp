#include "templates/Attention/ScoreMod.h"

#include "templates/Attention/TileWalk.h"
#include "templates/Mods/Forms.h"
#include "templates/Mods/Inline.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

using namespace mlir;

namespace lanewise {
namespace {

using Level = TileMod::Level;

class NoMod final : public ScoreMod {
public:
  NoMod(KernelBuilder &k, const Scaling &scaling) : k(k), scaling(scaling) {}

  Val leavesScale() const override { return k.flag(true); }
  Scores apply(const Val &products, const Val &, const Vals &) const override {
    return {scaling.apply(products)};
  }

private:
  KernelBuilder &k;
  const Scaling &scaling;
};

class AnyMod : public ScoreMod {
public:
  AnyMod(KernelBuilder &k, Block &mod, TileMod tiles, const Scaling &scaling)
      : k(k), mod(mod), tiles(std::move(tiles)), scaling(scaling) {}

  Val leavesScale() const override { return k.flag(false); }
  Scores apply(const Val &products, const Val &begin, const Vals &buffers) const override {
    return {
        valuesOf(result(), tiles.keysFrom(begin, buffers), products), {}, tiles.biasesByPosition()};
  }

protected:
  Value score() const { return mod.getArgument(lw::Score); }
  Value result() const { return mod.getTerminator()->getOperand(0); }

  /// One of the mod's values at each score. With a `stand`, its elements stand for `replaced`.
  Val valuesOf(Value wanted, const TileMod::Keys &keys, const Val &products, Value replaced = {},
               const Val &stand = {}) const {
    return tiles.mapAt(keys, replaced ? Vals{products, stand} : Vals{products},
                       [&](IRMapping &known, Val, ArrayRef<Val> x) {
                         known.map(score(), Value(scaling.times(x[0])));
                         if (replaced)
                           known.map(replaced, Value(x[1]));
                         return inlineMod(k, mod, wanted, known)[0];
                       });
  }

  /// `wanted`, where `replaced` is `value`.
  Val valueWith(Value wanted, IRMapping known, Value replaced, const Val &value) const {
    known.map(replaced, Value(value));
    return inlineMod(k, mod, wanted, known)[0];
  }

  KernelBuilder &k;
  Block &mod;
  TileMod tiles;
  const Scaling &scaling;
};

/// `score + slope * distance`, as in ALiBi. A score takes one multiply-add for its place among its
/// thread's columns; the rest of the bias, and the scale, are left to the softmax.
class Ramp final : public AnyMod {
public:
  struct Form {
    Value distance; ///< A float.
    int sign;       ///< Of its change with kv.
  };

  static std::optional<Form> match(Block &mod, const TileMod &tiles) {
    auto ignoresKv = [&](Value value) { return tiles.levelOf(value) != Level::Score; };
    const Value score = mod.getArgument(lw::Score);
    Operation *sum = mod.getTerminator()->getOperand(0).getDefiningOp();
    if (!isa_and_present<arith::AddFOp, arith::SubFOp>(sum))
      return std::nullopt;
    const bool scoreLast = isa<arith::AddFOp>(sum) && sum->getOperand(1) == score;
    if (!scoreLast && sum->getOperand(0) != score)
      return std::nullopt;
    auto distance = withoutFactors(sum->getOperand(scoreLast ? 0 : 1), ignoresKv)
                        .getDefiningOp<arith::SIToFPOp>();
    const int sign = distance ? slopeAlongKv(distance.getIn(), ignoresKv) : 0;
    return sign != 0 ? std::optional(Form{distance, sign}) : std::nullopt;
  }

  Ramp(const AnyMod &any, Form form, Type scores, bool backwards)
      : AnyMod(any), form(form), backwards(backwards) {
    const Vals rows = tiles.map(k.perRow(scores), {}, [&](IRMapping &known, Val, ArrayRef<Val>) {
      known.map(score(), Value(k.f32(0)));
      const Val slope = valueWith(result(), known, form.distance, k.f32(1));
      return Vals{!(abs(slope) <= steepest), slope * (1 / scaling.folded())};
    });
    steep = k.any(rows[0]);
    slopes = rows[1];
  }

  Val leavesScale() const override { return !steep; }

  Scores apply(const Val &products, const Val &begin, const Vals &buffers) const override {
    const tile::Mode across = threadsAcross(products.type());
    Var values = products;
    Var offsets = k.fill(k.perThread(products.type()), 0);
    auto gently = [&] {
      values = k.map(products.type(), {products, slopes}, [&](Val, Val col, const Vals &x) {
        const Val place = (col & ~((across.size - 1) * across.stride)) * form.sign;
        return Vals{fma(x[1], place.f32(), x[0])};
      })[0];
      offsets =
          tiles.map(offsets.type(), {slopes}, [&](IRMapping &known, Val thread, ArrayRef<Val> x) {
            tiles.bindKey(known, begin, thread * across.stride);
            return Vals{x[0] * inlineMod(k, mod, form.distance, known)[0]};
          })[0];
    };
    k.when(steep, [&] { values = AnyMod::apply(products, begin, buffers).values; }, gently);
    return {values, offsets, /*mayClimb=*/!backwards}; // A ramp mostly favours the last keys.
  }

private:
  /// The two parts of the bias cancel near the diagonal, which costs a score up to 2^-24 of the
  /// slope for each of a tile's columns. A steeper ramp goes the long way.
  static constexpr double steepest = 1;

  static tile::Mode threadsAcross(Type scores) {
    return cast<tile::LayoutAttr>(cast<RankedTensorType>(scores).getEncoding())
        .getLayout()
        .threads[0];
  }

  Form form;
  bool backwards;
  Val steep;
  Val slopes; ///< For each row, over the scale.
};

/// A mod with one `cap * tanh(gain * x)` of the score. A softcap's scores mostly lie well under the
/// cap, where that is a short polynomial in x, with both factors in its coefficients.
class Softcap final : public AnyMod {
public:
  struct Form {
    Value inner, argument, tanh, outer; ///< x, gain * x, the tanh, and that times the cap.
  };

  static std::optional<Form> match(Block &mod, const TileMod &tiles) {
    auto isUniform = [&](Value value) { return tiles.levelOf(value) == Level::Work; };
    const auto all = llvm::filter_to_vector(opsOnScore(mod), llvm::IsaPred<math::TanhOp>);
    if (all.size() != 1)
      return std::nullopt;
    const Value argument = all[0]->getOperand(0);
    Form form{withoutFactors(argument, isUniform), argument, all[0]->getResult(0)};
    form.outer = form.tanh;
    while (form.outer.hasOneUse() && scaledBy(*form.outer.user_begin(), isUniform) == form.outer)
      form.outer = form.outer.user_begin()->getResult(0);
    return form;
  }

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
      values = k.map({values}, [&](const Vals &x) {
        // LLVM would take a plain product for the long way's, do them all first, and spill.
        const Val square = fma(x[0], x[0], 0.0);
        Val sum = coefficients.back();
        for (const Val &coefficient : llvm::drop_begin(llvm::reverse(coefficients)))
          sum = fma(sum, square, coefficient);
        return x[0] * sum;
      });
    };
    auto byExponential = [&] {
      values = k.map({values}, [&](const Vals &x) {
        const Val grown = exp2(x[0] * (gain * (2 * std::numbers::log2e)));
        const Val rest = k.fold<arith::DivFOp>(k.f32(1), grown + 1.0, arith::FastMathFlags::afn);
        return fma(rest, cap * -2.0, cap);
      });
    };
    auto anywhere = [&] {
      if (isScoreUnderSmallCap())
        return byExponential();
      values = ofProducts ? valuesOf(form.outer, keys, products)
                          : valuesOf(form.outer, keys, products, form.inner, values);
    };
    const Val largest =
        k.reduce(tile::Reduction::Max, k.map({values}, [](const Vals &x) { return abs(x[0]); }),
                 k.perThread(products.type()));
    k.when(k.any(k.map({largest}, [&](const Vals &x) { return x[0] > limit; })), anywhere,
           nearZero);
    return {valuesOf(result(), keys, products, form.outer, values), {}, tiles.biasesByPosition()};
  }

private:
  /// In odd powers. Up to `reach` it is tanh to a relative 2^-19.
  static constexpr std::array series = {1.0, -0.333281587, 0.132053487, -0.044750263};
  static constexpr double reach = 0.5;

  /// Then an error of 2^-21 of the cap will do, even where tanh is near zero.
  bool isScoreUnderSmallCap() const {
    APFloat known(0.0F);
    return form.outer == result() && matchPattern(Value(cap), m_ConstantFloat(&known)) &&
           std::abs(known.convertToFloat()) <= 64 && matchPattern(Value(gain), m_Constant());
  }

  Form form;
  Val gain, cap;
  Vals coefficients;
  Val limit; ///< Of the size of x.
};

} // namespace

std::unique_ptr<ScoreMod> ScoreMod::create(KernelBuilder &k, lw::AttentionOp op, const Work &work,
                                           const AttentionSchedule &schedule,
                                           ArrayRef<StagedValue> staged, const Scaling &scaling) {
  Region &mod = op.getScore();
  if (mod.empty())
    return std::make_unique<NoMod>(k, scaling);
  const Type scores = k.tileType(schedule.rows, schedule.cols);
  const TileMod tiles(k, mod, work, scores, staged);
  const AnyMod any(k, mod.front(), tiles, scaling);
  if (const auto form = Ramp::match(mod.front(), tiles);
      form && schedule.ramp && scaling.isFolded())
    return std::make_unique<Ramp>(any, *form, scores,
                                  TileWalk::goesBackwards(op, schedule, k.target));
  if (const auto form = Softcap::match(mod.front(), tiles); form && schedule.shortTanh)
    return std::make_unique<Softcap>(any, *form);
  return std::make_unique<AnyMod>(any);
}

} // namespace lanewise
