// The pieces that every op's signature is made of.
#pragma once

#include "templates/Kit/Signature/Signature.h"

#include <string>

namespace lanewise::rules {

/// A size at launch, with its name in errors.
struct Size {
  Formula value;
  std::string name;
};

/// A size that the op states, such as "head_dim = 64".
Size stated(const std::string &key, int value);

/// Declares one tensor and adds the checks on it. Those of an optional tensor hold when it is
/// absent.
class Tensor {
public:
  Tensor(Signature &signature, TensorParam declared);

  [[nodiscard]] Formula given() const { return param.name + ".given"; }
  [[nodiscard]] Formula address() const { return param.name + ".address"; }
  [[nodiscard]] Formula size(int axis) const { return field("size", axis); }
  [[nodiscard]] Formula stride(int axis) const { return field("stride", axis); }
  [[nodiscard]] Formula strideIs(int axis, const Formula &wanted) const;
  /// The size of `axis`, named as this tensor's `what`.
  [[nodiscard]] Size sizeAs(int axis, const std::string &what) const;

  void require(const Formula &holds, const std::string &message) const;
  /// `holds(axis)` for each of the first `axes` axes.
  void requireEach(int axes, llvm::function_ref<Formula(int)> holds,
                   const std::string &message) const;
  void requireSize(int axis, const Size &wanted) const;
  void requireUnitLastStride() const;
  void requireForwardStrides() const;
  void requireDense(const std::string &message) const;
  void requireBoundedSizes() const;

  /// Makes this a tensor of rows of `width` elements that `target` can load and store.
  void requireRows(const Size &width, const Target &target) const;
  /// Each row starts at a multiple of so many bytes; 0 for no rule.
  void requireAlignedRows(int multiple) const;
  /// Keeps the strides within what a copy engine takes, if `target` has one.
  void requireTmaStrides(const Target &target) const;
  /// Bounds each size, and the product, called `product`, of all but the last.
  void requireFewRows(const std::string &product) const;

  const TensorParam param;

private:
  [[nodiscard]] Formula field(const char *name, int axis) const;

  Signature &signature;
};

/// Declares i32 indices with a unit last stride.
Tensor addIndices(Signature &signature, const std::string &name, int rank, bool optional = false);

/// Declares an integer scalar that is a multiple of `step` from 0 to `most`.
void addInteger(Signature &signature, const std::string &name, int64_t most, int step = 1,
                int64_t fallback = 0);

/// Declares `d_NAME` for each tensor that a backward op learns.
void addLearntGradients(Signature &signature, mlir::Operation *op);

/// These bound the scalar that an op's attribute names. A stated number needs no check.
void requireScale(Signature &signature, mlir::Attribute scale);
void requireWindowSide(Signature &signature, mlir::Attribute side);

} // namespace lanewise::rules
