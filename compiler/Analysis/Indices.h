// How the index expressions of a mod behave along a run of lanes.
#pragma once

#include "compiler/Analysis/Mods.h"
#include "compiler/Analysis/Ranges.h"

#include "llvm/ADT/MapVector.h"

namespace lanewise {

/// Sees each integer as a constant plus multiples of terms, so that `(kv + q) - q` is `kv`.
class Indices {
public:
  /// The mod's region is not empty.
  explicit Indices(const Mod &mod);

  Axes axesOf(mlir::Value value) const { return facts.at(value).axes; }

  /// Whether `value` is made of integer constants, names, scalars, `+ - * % //` and nothing else.
  bool isArithmetic(mlir::Value value) const { return facts.at(value).arithmetic; }

  bool isNonNegative(mlir::Value value) const;

  /// Whether, over each run of `width` lanes, `value` counts up by one from a multiple of `width`.
  /// `width` is a power of two.
  bool isAlignedRun(mlir::Value value, unsigned width) const;

private:
  /// Exact modulo 2^64. No coefficient is 0.
  struct Sum {
    uint64_t constant = 0;
    llvm::SmallMapVector<mlir::Value, uint64_t, 2> terms;

    void add(const Sum &other, uint64_t factor);
  };

  struct Facts {
    Sum sum;
    Axes axes = 0;
    bool arithmetic = false;
  };

  /// In each run, lane i holds a multiple of 2^zeros plus i * step, modulo 2^64.
  struct Run {
    uint64_t step = 0;
    unsigned zeros = 0;
  };
  using Runs = llvm::DenseMap<mlir::Value, std::optional<Run>>;

  std::optional<Sum> linearSum(mlir::Operation *op) const;
  Facts factsOf(mlir::Value result) const;
  std::optional<Run> runOfSum(mlir::Value value, const Runs &terms) const;
  std::optional<Run> runOfTerm(mlir::Operation *op, unsigned width, const Runs &terms) const;

  mlir::Block &block;
  Ranges ranges;
  llvm::DenseMap<mlir::Value, Facts> facts;
  mutable llvm::DenseMap<unsigned, Runs> runsByWidth;
};

} // namespace lanewise
