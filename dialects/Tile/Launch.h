// The attributes that say how tile kernels are launched. Formulas are those of
// runtime/Artifact/Artifact.h.
//
//     module {
//       module @prefill attributes {tile.guard = "1", tile.workspace = "0", tile.schedule = "…"} {
//         func.func @attention(%q: i64 {tile.value = "q.address"})
//             attributes {tile.grid = "min(q.size[0], cores)", tile.threads = 384 : i32}
#pragma once

#include "mlir/IR/Builders.h"

namespace lanewise::tile::launch {

// On a variant's module. Its functions run in order.
constexpr llvm::StringLiteral guard = "tile.guard";
constexpr llvm::StringLiteral workspace = "tile.workspace";
constexpr llvm::StringLiteral schedule = "tile.schedule";

inline void setOnVariant(mlir::Operation *variant, llvm::StringRef holds,
                         llvm::StringRef workspaceBytes, llvm::StringRef description) {
  mlir::Builder b(variant->getContext());
  variant->setAttr(guard, b.getStringAttr(holds));
  variant->setAttr(workspace, b.getStringAttr(workspaceBytes));
  variant->setAttr(schedule, b.getStringAttr(description));
}

// On a function.
constexpr llvm::StringLiteral grid = "tile.grid";
constexpr llvm::StringLiteral threads = "tile.threads";
/// Optional: the blocks that a core must have registers for.
constexpr llvm::StringLiteral residents = "tile.residents";
/// Set by the target's lowering.
constexpr llvm::StringLiteral sharedBytes = "tile.shared_bytes";
/// A unit attribute, likewise: the kernel waits by itself for the launch's previous one.
constexpr llvm::StringLiteral startsEarly = "tile.starts_early";

// On an argument.
/// The formula of an i32, i64 or f32.
constexpr llvm::StringLiteral value = "tile.value";
/// For a `!tile.tensor_map`: a dictionary of `dtype` and `address` (strings), and `sizes`,
/// `strides` and `box` (arrays of strings), as in TensorMap.
constexpr llvm::StringLiteral map = "tile.map";

} // namespace lanewise::tile::launch
