// A score mod of the form `score + slope * distance`, as in ALiBi. A score takes one multiply-add
// for its place among its thread's columns. The rest of the bias, and the scale, are left to the
// softmax.

#include "templates/Attention/AnyMod.h"
#include "templates/Mods/Forms.h"
#include "templates/Mods/Inline.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The two parts of the bias cancel near the diagonal, which costs a score up to 2^-24 of the slope
/// for each of a tile's columns. A steeper ramp goes the long way.
constexpr double steepest = 1;

struct Form {
  Value distance; ///< The float that the slope multiplies.
  Value gap;      ///< The integer that it is made from.
  int sign;       ///< Of the gap's change with kv.
  bool absolute;  ///< Whether the distance is the gap's size.
};

class Ramp final : public AnyMod {
public:
  Ramp(const AnyMod &any, Form form, bool backwards)
      : AnyMod(any), form(form), backwards(backwards),
        across(cast<tile::LayoutAttr>(cast<RankedTensorType>(tiles.scoreType()).getEncoding())
                   .getLayout()
                   .threads[0]) {
    const Vals rows =
        tiles.map(k.perRow(tiles.scoreType()), {}, [&](IRMapping &known, Val, ArrayRef<Val>) {
          known.map(score(), Value(k.f32(0)));
          const Val slope = valueWith(result(), known, form.distance, k.f32(1));
          return Vals{!(abs(slope) <= steepest), slope * (1 / scaling.folded())};
        });
    steep = k.any(rows[0]);
    slopes = rows[1];
  }

  Val leavesScale() const override { return !steep; }

  Scores apply(const Val &products, const Val &begin, const Vals &buffers) const override {
    const Vals own = atFirstColumns(begin);
    Var values = products;
    Var offsets = k.fill(own[0].type(), 0);
    auto shortWay = [&] {
      values = k.map(products.type(), {products, own[0]}, [&](Val, Val col, const Vals &x) {
        const Val place = (col & ~((across.size - 1) * across.stride)) * form.sign;
        return Vals{fma(x[1], place.f32(), x[0])};
      })[0];
      offsets = own[1];
    };
    auto longWay = [&] {
      values = AnyMod::apply(products, begin, buffers).values;
      if (form.absolute) {
        const Val factor = select(steep, 1.0, 1 / scaling.folded());
        values = k.map({values}, [&](const Vals &x) { return x[0] * factor; });
      }
    };
    k.when(form.absolute ? steep | k.any(own[2]) : steep, longWay, shortWay);
    // A plain ramp mostly favours the last keys.
    return {values, offsets, /*mayClimb=*/form.absolute || !backwards};
  }

private:
  /// For each thread and row: the bias's slope along the gap, its value, and whether the gap may
  /// change sign within the tile. The first two are over the scale.
  Vals atFirstColumns(const Val &begin) const {
    const int cols = tile::shapeOf(tiles.scoreType()).col;
    return tiles.map(k.perThread(tiles.scoreType()), {slopes},
                     [&](IRMapping &known, Val thread, ArrayRef<Val> x) {
                       tiles.bindKey(known, begin, thread * across.stride);
                       const Val gap = inlineMod(k, mod, form.gap, known)[0].f32();
                       const Val slope = form.absolute ? select(gap < 0.0, -x[0], x[0]) : x[0];
                       const Val ahead = gap * -form.sign;
                       return Vals{slope, slope * gap, (ahead >= 0.0) & (ahead < cols)};
                     });
  }

  Form form;
  bool backwards;
  tile::Mode across; ///< The threads that share a row.
  Val steep;
  Val slopes; ///< For each row, over the scale.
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
  return std::make_unique<Ramp>(any, Form{distance, gap, sign, gap == inner}, backwards);
}

} // namespace lanewise
