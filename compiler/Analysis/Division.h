#pragma once

#include "compiler/Analysis/Ranges.h"

#include "mlir/IR/Builders.h"

namespace lanewise {

struct RangedValue {
  mlir::Value value;
  Range range;
};

struct Division {
  mlir::Value quotient, remainder;
};

/// Builds Python's `//` and `%` from arith ops that are defined for all operands in the ranges. The
/// operands have one integer type. A divisor of 0 gives 0 for both, and the quotient wraps.
Division buildFloorDivision(mlir::ImplicitLocOpBuilder &builder, RangedValue lhs, RangedValue rhs);

/// The same by multiplying, for an `i32` over a launch's value from 1 to `lw::narrowLimit`.
Division buildLaunchDivision(mlir::ImplicitLocOpBuilder &builder, RangedValue lhs,
                             mlir::Value divisor, llvm::StringRef formula);

} // namespace lanewise
