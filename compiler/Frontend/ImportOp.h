// Makes each op of the lw dialect from its spec. One with mods has a file of its own.
#pragma once

#include "compiler/Frontend/Spec.h"
#include "dialects/Lw/Lw.h"

namespace lanewise::frontend {

void importAttention(mlir::OpBuilder &builder, mlir::Location loc, const Spec &spec);
void importAppend(mlir::OpBuilder &builder, mlir::Location loc, const Spec &spec);
void importMerge(mlir::OpBuilder &builder, mlir::Location loc, const Spec &spec);
void importStateUpdate(mlir::OpBuilder &builder, mlir::Location loc, const Spec &spec);
void importSparseMla(mlir::OpBuilder &builder, mlir::Location loc, const Spec &spec);
void importSparseMlaPlan(mlir::OpBuilder &builder, mlir::Location loc, const Spec &spec);

mlir::Type elementType(mlir::Builder &builder, DType dtype);

/// A reference to the scalar of that name or, if the name is empty, `stated`.
mlir::Attribute settingAttr(mlir::Builder &builder, const std::string &scalar,
                            mlir::Attribute stated);
mlir::Attribute scaleAttr(mlir::Builder &builder, const Spec &spec);

/// The attributes that say how K and V are held. One that is absent is null.
struct CacheAttrs {
  CacheAttrs(mlir::Builder &builder, const Spec &spec);

  lw::Layout layout = lw::Layout::Bhsd;
  mlir::IntegerAttr pageSize;
  mlir::TypeAttr kvDType;
};

} // namespace lanewise::frontend
