#pragma once

#include "templates/Kit/Mods/ScoreMod.h"

namespace lanewise {

/// A score mod that is evaluated as it is written, and what the shorter ways build on.
class AnyMod : public ScoreMod {
public:
  AnyMod(KernelBuilder &k, mlir::Block &mod, TileMod tiles, const Scaling &scaling)
      : k(k), mod(mod), tiles(std::move(tiles)), scaling(scaling) {}

  Scores apply(const Val &products, const Val &begin, const Vals &buffers) const override;

  mlir::Value score() const { return mod.getArgument(lw::Score); }
  mlir::Value result() const { return mod.getTerminator()->getOperand(0); }
  TileMod::Level levelOf(mlir::Value value) const { return tiles.levelOf(value); }

protected:
  /// One of the mod's values at each score. With a `stand`, its elements stand for `replaced`.
  Val valuesOf(mlir::Value wanted, const TileMod::Keys &keys, const Val &products,
               mlir::Value replaced = {}, const Val &stand = {}) const;
  /// `wanted`, where `replaced` is `value`.
  Val valueWith(mlir::Value wanted, mlir::IRMapping known, mlir::Value replaced,
                const Val &value) const;

  KernelBuilder &k;
  mlir::Block &mod;
  TileMod tiles;
  const Scaling &scaling;
};

/// These give null for a mod of another form. `backwards` says that the last keys come first.
std::unique_ptr<ScoreMod> asRamp(const AnyMod &any, bool backwards);
std::unique_ptr<ScoreMod> asSoftcap(const AnyMod &any);

} // namespace lanewise
