// What a launch's shapes and scalars prove about a mod at one position.
#pragma once

#include "dialects/Lw/Lw.h"
#include "runtime/Artifact/Artifact.h"

#include <array>
#include <map>

namespace lanewise::rules {

/// A formula, or nothing for what only the device knows.
using Known = std::optional<Formula>;

/// `x && y`, `x || y` and `!x`, without the constants that decide nothing.
Formula both(const Formula &x, const Formula &y);
Formula either(const Formula &x, const Formula &y);
Formula opposite(const Formula &x);

/// A set of a mod's first four arguments, which are its position, one bit each.
using Axes = unsigned;

/// The index whose guards are sought. A condition that only the device knows may keep it in range
/// if it varies along one of `axes`; with `strict`, only if it does so other than through a load.
struct Guarded {
  Axes axes = 0;
  bool strict = false;

  auto operator<=>(const Guarded &) const = default;
};

class Witness {
public:
  /// `names` gives the leading arguments of `mod`.
  Witness(mlir::Block &mod, llvm::ArrayRef<Known> names);

  Known valueOf(mlir::Value value) const { return facts.lookup(value).formula; }
  Axes axesOf(mlir::Value value) const { return facts.lookup(value).axes; }

  /// Holds if a mask keeps the position, as far as bears on `index`.
  Formula keeps(Guarded index);
  /// Holds if the mod's result rests on `value` there: no `where`, `and` or `or` sets it aside.
  Formula needs(mlir::Value value, Guarded index);

private:
  struct Facts {
    Known formula;
    Axes axes = 0, directAxes = 0;
  };

  /// When a boolean is surely false, and surely true. Nothing for one that is left out of account.
  using Verdict = std::array<Known, 2>;
  using Verdicts = llvm::DenseMap<mlir::Value, Verdict>;

  struct Uses {
    Verdicts verdicts;
    llvm::DenseMap<mlir::Value, Formula> needed;
  };

  Known formulaOf(mlir::Operation &op) const;
  /// With no `index`, nothing is left out of account.
  Verdicts judge(std::optional<Guarded> index) const;
  const Uses &usesFor(Guarded index);

  mlir::Block &mod;
  llvm::DenseMap<mlir::Value, Facts> facts;
  Verdicts certain;
  std::map<Guarded, Uses> uses;
};

} // namespace lanewise::rules
