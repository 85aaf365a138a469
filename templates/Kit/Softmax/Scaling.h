#pragma once

#include "templates/Kit/Softmax/OnlineSoftmax.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace lanewise {

/// Turns products into scores, unless the softmax can do that for nothing.
class Scaling {
public:
  /// `mayFold` says that there is no other factor.
  Scaling(KernelBuilder &k, const Scale &scale, bool mayFold)
      : k(k), scale(scale), folds(mayFold && scale.isModerate()), factor(scale.value(k)) {}

  void include(const Val &other) { factor = factor * other; }
  bool isFolded() const { return folds; }
  /// What `apply` leaves for the softmax to multiply by.
  Scale folded() const { return folds ? scale : Scale(); }

  /// One score, for a mod.
  Val times(const Val &product) const {
    using enum mlir::arith::FastMathFlags;
    return k.fold<mlir::arith::MulFOp>(product, factor, contract | reassoc | nsz);
  }
  Val apply(const Val &products) const {
    return folds ? products : k.map({products}, [&](const Vals &x) { return x[0] * factor; });
  }

private:
  KernelBuilder &k;
  Scale scale;
  bool folds;
  Val factor;
};

} // namespace lanewise
