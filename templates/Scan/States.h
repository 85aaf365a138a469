// A slice of one head's state between a tile and its slot.
#pragma once

#include "templates/Scan/Scan.h"

namespace lanewise {

/// The slots of one sequence. One outside its tensor is read as zeros, and is not written.
class StateSlots {
public:
  StateSlots(ContentCheck &check, const Scan &scan, const ScanRow &row);

  Val source;
  /// Where the last state goes or, for a speculative row, that after token `column`.
  Val destination(const Val &column) const;
  Val speculative;
  Val sound; ///< Whether the row's lengths and counts lie in their tensors.

private:
  KernelBuilder &k;
  Val index;
};

class StateSlice {
public:
  /// One that no matmul takes is laid out so that it moves in whole cache lines.
  StateSlice(KernelBuilder &k, const Scan &scan, const Val &head, const Val &slice,
             bool forMatmul = true)
      : k(k), scan(scan), head(head), slice(slice), streams(!forMatmul && k.target.lanes > 1) {}

  /// It has a row for each value channel.
  mlir::Type type() const;
  /// NaN unless `sound`.
  Val load(const std::string &tensor, const Val &slot, const Val &sound) const;
  void store(const Val &state, const std::string &tensor, const Val &slot, const Val &sound) const;

  /// Reads dense rows of floats into a tile of this type, with zeros around them.
  Val read(const Val &start, mlir::Type element, int rows, int rowStride, int colStride) const;

private:
  void scatter(const Val &state, const Val &start) const;
  Val startIn(const std::string &tensor, const Val &slot) const;

  KernelBuilder &k;
  const Scan &scan;
  Val head, slice;
  bool streams;
};

} // namespace lanewise
