// What the verifiers of launched ops are made of.
#pragma once

#include "dialects/Lw/Lw.h"

namespace lanewise::lw {

/// An empty region passes.
llvm::LogicalResult verifyMod(mlir::Region &region, llvm::StringRef name, mlir::TypeRange arguments,
                              mlir::TypeRange yields);
llvm::LogicalResult verifyHeadDim(mlir::Operation *op, llvm::StringRef name, mlir::IntegerAttr dim);
llvm::LogicalResult verifyFloat(mlir::Operation *op, llvm::StringRef name, mlir::Type type);
/// From 1 to `most`, or absent.
llvm::LogicalResult verifyCount(mlir::Operation *op, llvm::StringRef name, mlir::IntegerAttr count,
                                int most);
llvm::LogicalResult verifyScale(mlir::Operation *op, mlir::Attribute scale);
llvm::LogicalResult verifyLearnt(Backward op);
llvm::LogicalResult verifyDropout(mlir::Operation *op, mlir::Attribute rate);
llvm::LogicalResult verifyWindowSide(mlir::Operation *op, llvm::StringRef key,
                                     mlir::Attribute side);

template <typename Op> llvm::LogicalResult verifyRows(Op op) {
  return llvm::success(succeeded(verifyFloat(op, "dtype", op.getDtype())) &&
                       succeeded(verifyHeadDim(op, "head_dim", op.getHeadDimAttr())));
}

template <typename Op> llvm::LogicalResult verifyCache(Op op) {
  if (failed(verifyCount(op, "page_size", op.getPageSizeAttr(), maxPageSize)))
    return llvm::failure();
  if (const auto type = op.getKvDtype(); type && !llvm::isa<mlir::Float8E4M3FNType>(*type))
    return op.emitOpError("kv_dtype must be f8E4M3FN or absent, but is ") << *type;
  return verifyHeadDim(op, "v_head_dim", op.getVHeadDimAttr());
}

/// The attributes that attention has in both directions.
template <typename Op> llvm::LogicalResult verifyAttention(Op op) {
  if (failed(verifyScale(op, op.getScale())) || failed(verifyDropout(op, op.getDropoutAttr())) ||
      failed(verifyWindowSide(op, "window_left", op.getWindowLeftAttr())) ||
      failed(verifyWindowSide(op, "window_right", op.getWindowRightAttr())))
    return llvm::failure();
  if (op.getMask().empty() && (op.getWindowLeft() || !op.getBounds().empty()))
    return op.emitOpError("has ") << (op.getWindowLeft() ? "window_left" : "bounds")
                                  << ", but no mask";
  return llvm::success();
}

} // namespace lanewise::lw
