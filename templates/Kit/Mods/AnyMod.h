#pragma once

#include "templates/Kit/Mods/ScoreMod.h"

namespace lanewise {

/// Any score mod. Factors that hold for the whole work cost a score one multiply where they lead
/// the mod, and none where they end it.
class AnyMod : public ScoreMod {
public:
  AnyMod(KernelBuilder &k, mlir::Block &mod, TileMod hoisted, const Scaling &scaling);

  Scores apply(const Val &products, const Val &begin, const Vals &buffers) const override;

  mlir::Value score() const { return mod.getArgument(lw::Score); }
  mlir::Value result() const { return mod.getTerminator()->getOperand(0); }
  TileMod::Level levelOf(mlir::Value value) const { return tiles.levelOf(value); }

protected:
  /// One of the mod's values at each score.
  Val valuesOf(mlir::Value wanted, const Val &products, const Val &begin,
               const Vals &buffers) const;
  /// `wanted`, where `replaced` is `value`.
  Val valueWith(mlir::Value wanted, mlir::IRMapping known, mlir::Value replaced,
                const Val &value) const;

  KernelBuilder &k;
  mlir::Block &mod;
  TileMod tiles;
  const Scaling &scaling;

private:
  mlir::Value lead, inner; ///< The mod after its first factors, and before its last.
  Val gain, factor;        ///< Their products. The first includes the scale.
};

/// Null for a mod of another form. `backwards` says that the last keys come first.
std::unique_ptr<ScoreMod> asRamp(const AnyMod &any, bool backwards);

} // namespace lanewise
