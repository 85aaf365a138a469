// Numbers that an op either states, or takes from a declared scalar at each launch.
#pragma once

#include "dialects/Lw/Limits.h"
#include "templates/Kit/Ir/KernelBuilder.h"

#include <bit>

namespace lanewise {

/// A window's side, from an integer attribute or a scalar's name.
inline std::optional<Formula> windowSide(mlir::Attribute side) {
  if (auto scalar = llvm::dyn_cast_or_null<mlir::FlatSymbolRefAttr>(side))
    return scalar.getValue().str() + ".value";
  if (side)
    return std::to_string(llvm::cast<mlir::IntegerAttr>(side).getInt());
  return std::nullopt;
}

/// A float32, as formulas hold it.
inline Formula floatFormula(double value) {
  return std::to_string(std::bit_cast<uint32_t>(static_cast<float>(value)));
}

/// What multiplies Q·K. The host works out the multiples of a launch's scale, so that they take a
/// kernel no more registers than constants do.
class Scale {
public:
  Scale() = default;
  /// From a float attribute or a scalar's name.
  explicit Scale(mlir::Attribute scale) {
    if (auto name = llvm::dyn_cast<mlir::FlatSymbolRefAttr>(scale))
      scalar = name.getValue().str() + ".value";
    else
      stated = llvm::cast<mlir::FloatAttr>(scale).getValueAsDouble();
  }

  /// Whether it is positive and far from float32's limits, as a launch's has to be.
  bool isModerate() const { return stated >= lw::leastScale && stated <= lw::greatestScale; }

  Val value(KernelBuilder &k) const { return orFormula(k, stated, scalar); }
  Val times(KernelBuilder &k, double factor) const {
    return orFormula(k, stated * factor, "fmul(" + scalar + ", " + floatFormula(factor) + ")");
  }
  /// `dividend` over the scale.
  Val into(KernelBuilder &k, double dividend) const {
    return orFormula(k, dividend / stated, "fdiv(" + floatFormula(dividend) + ", " + scalar + ")");
  }

private:
  Val orFormula(KernelBuilder &k, double constant, const Formula &formula) const {
    return scalar.empty() ? k.f32(constant) : k.argument(formula, k.getF32Type());
  }

  double stated = 1;
  Formula scalar; ///< Empty where the scale is stated.
};

} // namespace lanewise
