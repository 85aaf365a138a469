#include "templates/Kit/Masks/TileWalk.h"
#include "templates/Kit/Mods/AnyMod.h"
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

Scores AnyMod::apply(const Val &products, const Val &begin, const Vals &buffers) const {
  return {.values = valuesOf(result(), tiles.keysFrom(begin, buffers), products),
          .mayClimb = tiles.biasesByPosition()};
}

Val AnyMod::valuesOf(Value wanted, const TileMod::Keys &keys, const Val &products, Value replaced,
                     const Val &stand) const {
  return tiles.mapAt(keys, replaced ? Vals{products, stand} : Vals{products},
                     [&](IRMapping &known, Val, ArrayRef<Val> x) {
                       known.map(score(), Value(scaling.times(x[0])));
                       if (replaced)
                         known.map(replaced, Value(x[1]));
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
  if (schedule.shortTanh && !shorter)
    shorter = asSoftcap(any);
  return shorter ? std::move(shorter) : std::make_unique<AnyMod>(any);
}

} // namespace lanewise
