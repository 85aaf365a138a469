// A spec's keys as the attributes of its op. One that is absent is null.
#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Kit/Spec/Keys.h"

namespace lanewise {

mlir::Type elementType(mlir::Builder &builder, DType dtype);

/// A scale, or a window's side as an integer of `type`; or the scalar that gives either.
mlir::Attribute settingAttr(mlir::Builder &builder, const Spec &spec, const KeyForm &key,
                            mlir::Type type = {});

/// The names of `learntTensors`.
mlir::ArrayAttr learntAttr(mlir::Builder &builder, const Spec &spec);

/// Those that say how K and V are held.
struct CacheAttrs {
  CacheAttrs(mlir::Builder &builder, const Spec &spec);

  lw::Layout layout;
  mlir::IntegerAttr pageSize;
  mlir::TypeAttr kvDType;
};

} // namespace lanewise
