// What can be told from the form of a mod's values.
#pragma once

#include "dialects/Lw/Lw.h"

namespace lanewise {

/// Whether `op` narrows a name, all of which fit 32 bits.
bool narrowsName(mlir::Operation &op);
/// Whether `value` is just that name.
bool isName(mlir::Value value, lw::ModArg name);
/// Whether `op` is an integer sum or difference that does not wrap.
bool isTrueSum(mlir::Operation &op);

/// The ops of a mod that depend on a name.
llvm::SmallVector<mlir::Operation *> opsOn(mlir::Block &mod, lw::ModArg name);
/// Whether a mask bounds kv by q on at most one side, as a causal one does and a window does not.
bool hasOneEdge(mlir::Block &mask);

/// Whether `value` takes a load, a division, a function or more than a few operations to compute
/// from those that are `given`.
bool isCostly(mlir::Value value, llvm::function_ref<bool(mlir::Value)> given);

/// Holds in a launch where `name` can change its mod. An index on an axis of stride 0 cannot.
std::string matters(mlir::Value name);

/// Whether a value counts as a constant.
using IsFixed = llvm::function_ref<bool(mlir::Value)>;

/// The operand that `op` multiplies by a fixed factor, or null.
mlir::Value scaledBy(mlir::Operation *op, IsFixed isFixed);
/// The simplest value of which `value` is a fixed multiple.
mlir::Value withoutFactors(mlir::Value value, IsFixed isFixed);
/// The x of an integer `abs(x)`, or null.
mlir::Value insideAbs(mlir::Value integer);
/// 1 or -1 if an integer is that times kv, plus something fixed. Otherwise 0.
int slopeAlongKv(mlir::Value integer, IsFixed isFixed);

} // namespace lanewise
