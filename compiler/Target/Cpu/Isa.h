#pragma once

#include <string_view>

namespace mlir {
class Operation;
} // namespace mlir

namespace lanewise::cpu {

/// A level of the x86-64 instruction set.
struct Isa {
  std::string_view name;
  std::string_view llvmCpu;
  /// It has instructions for fused multiply-add, rounding to an integer, and `f16` conversion.
  bool extended = false;
  /// The panels and columns of a matmul's result that fit in registers beside its operands.
  int matmulPanels = 1;
  int matmulCols = 1;
};

/// Null for an unknown name.
const Isa *findIsa(std::string_view name);
/// The same for a pass, which also reports an unknown name at `op`.
const Isa *findIsa(std::string_view name, mlir::Operation *op);

/// The best level that this machine runs, and no higher than `LANEWISE_CPU_ISA`. Throws Error.
const Isa &hostIsa();

} // namespace lanewise::cpu
