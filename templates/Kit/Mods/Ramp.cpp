// A score mod of the form `score + slope * distance`, as in ALiBi. A score takes one multiply-add
// for its place among its thread's columns. The rest of the bias, and the scale, are left to the
// softmax.

#include "templates/Kit/Mods/AnyMod.h"
#include "templates/Kit/Mods/Forms.h"
#include "templates/Kit/Mods/Inline.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Past this slope, the bias over the scale could overflow where the bias does not.
constexpr double steepest = 0x1p20;

struct RampForm {
  Value distance; ///< The float that the slope multiplies.
  Value gap;      ///< The integer that it is made from.
  int sign;       ///< Of the gap's change with kv.
  bool absolute;  ///< Whether the distance is the gap's size.
};

class Ramp final : public AnyMod {
public:
  Ramp(const AnyMod &any, RampForm form, bool backwards)
      : AnyMod(any), form(form), backwards(backwards),
        across(tile::encodingOf(tiles.scoreType()).getLayout().threads[0]) {
    slopes = tiles.map(k.perRow(tiles.scoreType()), {}, [&](IRMapping &known, Val, ArrayRef<Val>) {
      known.map(score(), Value(k.f32(0)));
      return Vals{valueWith(result(), known, form.distance, k.f32(1))};
    })[0];
  }

  Scores apply(const Val &products, const Val &begin, const Vals &buffers) const override {
    const Vals own = atFirstColumns(begin);
    Var values = products;
    Var factor = k.f32(1);
    Var offsets = k.fill(own[0].type(), 0);
    auto shortWay = [&] {
      values = k.map(products.type(), {products, own[0]}, [&](Val, Val col, const Vals &x) {
        const Val place = (col & ~((across.size - 1) * across.stride)) * form.sign;
        return Vals{fma(x[1], place.f32(), x[0])};
      })[0];
      factor = scaling.folded().value(k);
      offsets = own[1];
    };
    k.when(k.any(own[2]), [&] { values = valuesOf(result(), products, begin, buffers); }, shortWay);
    // A plain ramp mostly favours the last keys.
    return {values, factor, offsets, /*mayClimb=*/form.absolute || !backwards};
  }

private:
  /// For each thread and row: the bias's slope over the scale, the bias, and whether to go the long
  /// way. Near zero the gap's size may turn, and the two parts of the bias would cancel.
  Vals atFirstColumns(const Val &begin) const {
    const int cols = tile::shapeOf(tiles.scoreType()).col;
    return tiles.map(k.perThread(tiles.scoreType()), {slopes},
                     [&](IRMapping &known, Val thread, ArrayRef<Val> x) {
                       tiles.bindKey(known, begin, thread * across.stride);
                       const Val gap = inlineMod(k, mod, form.gap, known)[0].f32();
                       const Val slope = form.absolute ? select(gap < 0.0, -x[0], x[0]) : x[0];
                       const Val ahead = gap * -form.sign;
                       const Val nearZero = (ahead >= 0.0) & (ahead < 2 * cols);
                       return Vals{slope * scaling.folded().into(k, 1), slope * gap,
                                   nearZero | (!(abs(slope) <= steepest))};
                     });
  }

  RampForm form;
  bool backwards;
  tile::Mode across; ///< The threads that share a row.
  Val slopes;        ///< For each row.
};

} // namespace

std::unique_ptr<ScoreMod> asRamp(const AnyMod &any, bool backwards) {
  auto ignoresKv = [&](Value value) { return any.levelOf(value) != TileMod::Level::Score; };
  Operation *sum = any.result().getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::SubFOp>(sum))
    return nullptr;
  const bool scoreLast = isa<arith::AddFOp>(sum) && sum->getOperand(1) == any.score();
  if (!scoreLast && sum->getOperand(0) != any.score())
    return nullptr;
  auto distance = withoutFactors(sum->getOperand(scoreLast ? 0 : 1), ignoresKv)
                      .getDefiningOp<arith::SIToFPOp>();
  if (!distance)
    return nullptr;
  const Value inner = insideAbs(distance.getIn());
  const Value gap = inner ? inner : distance.getIn();
  const int sign = slopeAlongKv(gap, ignoresKv);
  if (sign == 0)
    return nullptr;
  return std::make_unique<Ramp>(any, RampForm{distance, gap, sign, gap == inner}, backwards);
}

} // namespace lanewise
