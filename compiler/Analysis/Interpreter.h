// Runs a mod, or its bounds, on the host, before or after narrowing.
#pragma once

#include "dialects/Lw/Lw.h"

#include <variant>

namespace lanewise {

/// Unknown, an integer (sign-extended; 0 or 1 for an `i1`) or a float of either width.
using Datum = std::variant<std::monostate, int64_t, float, double>;

/// Gives the value of an `lw.scalar_load`, or of an `lw.aux_load` at known indices.
using Reader = llvm::function_ref<Datum(mlir::Operation *load, llvm::ArrayRef<int64_t> indices)>;

/// The values that `block` yields. An op gives unknown where it is undefined or not one that mods
/// use, and where an unknown operand matters: false and unknown is false.
llvm::SmallVector<Datum> interpret(mlir::Block &block, llvm::ArrayRef<Datum> arguments,
                                   Reader read);

/// The value of an integer or float attribute.
Datum datumOf(mlir::Attribute number);

} // namespace lanewise
