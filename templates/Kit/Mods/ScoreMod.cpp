#include "templates/Kit/Masks/TileWalk.h"
#include "templates/Kit/Mods/AnyMod.h"
#include "templates/Kit/Mods/Forms.h"
#include "templates/Kit/Mods/Inline.h"

using namespace mlir;

namespace lanewise {
namespace {

class NoMod final : public ScoreMod {
public:
  explicit NoMod(const Scaling &scaling) : scaling(scaling) {}

  Scale scaleLeft() const override { return scaling.folded(); }
  Scores apply(const Val &products, const Val &, const Vals &) const override {
    return {scaling.apply(products)};
  }

private:
  const Scaling &scaling;
};

} // namespace

AnyMod::AnyMod(KernelBuilder &k, Block &mod, TileMod hoisted, const Scaling &scaling)
    : k(k), mod(mod), tiles(std::move(hoisted)), scaling(scaling), lead(score()), inner(result()) {
  const auto isFixed = [&](Value value) { return levelOf(value) == TileMod::Level::Work; };
  while (lead.hasOneUse() && scaledBy(*lead.user_begin(), isFixed) == lead)
    lead = lead.user_begin()->getResult(0);
  if (lead != score())
    gain = valueWith(lead, tiles.ofWork(), score(), scaling.times(k.f32(1)));
  // The softmax that f32 takes has no use for a factor.
  if (k.target.halfMatmul && lead != inner && inner.getDefiningOp() &&
      llvm::is_contained(opsOn(mod, lw::Score), inner.getDefiningOp()))
    inner = withoutFactors(inner, isFixed);
  if (inner != result())
    factor = valueWith(result(), tiles.ofWork(), inner, k.f32(1));
}

Scores AnyMod::apply(const Val &products, const Val &begin, const Vals &buffers) const {
  Var values = valuesOf(inner, products, begin, buffers);
  if (!factor.exists())
    return {.values = values, .mayClimb = tiles.biasesByPosition()};
  const Val moderate = (factor >= lw::leastScale) & (factor <= lw::greatestScale);
  k.when(!moderate,
         [&] { values = k.map({values}, [&](const Vals &x) { return x[0] * factor; }); });
  return {values, select(moderate, factor, 1.0), k.fill(k.perThread(values.type()), 0),
          tiles.biasesByPosition()};
}

Val AnyMod::valuesOf(Value wanted, const Val &products, const Val &begin,
                     const Vals &buffers) const {
  return tiles.mapAt(tiles.keysFrom(begin, buffers), {products},
                     [&](IRMapping &known, Val, ArrayRef<Val> x) {
                       known.map(lead, Value(gain.exists() ? x[0] * gain : scaling.times(x[0])));
                       return inlineMod(k, mod, wanted, known)[0];
                     });
}

Val AnyMod::valueWith(Value wanted, IRMapping known, Value replaced, const Val &value) const {
  known.map(replaced, Value(value));
  return inlineMod(k, mod, wanted, known)[0];
}

std::unique_ptr<ScoreMod> ScoreMod::create(KernelBuilder &k, lw::Attends op, const Work &work,
                                           const TileSchedule &schedule,
                                           ArrayRef<StagedValue> staged, const Scaling &scaling) {
  Region &mod = op.getScore();
  if (mod.empty())
    return std::make_unique<NoMod>(scaling);
  const AnyMod any(k, mod.front(),
                   TileMod(k, mod, work, k.tileType(schedule.rows, schedule.cols), staged),
                   scaling);
  std::unique_ptr<ScoreMod> shorter;
  if (schedule.ramp && scaling.isFolded())
    shorter = asRamp(any, TileWalk::goesBackwards(op, schedule, k.target));
  return shorter ? std::move(shorter) : std::make_unique<AnyMod>(any);
}

} // namespace lanewise
