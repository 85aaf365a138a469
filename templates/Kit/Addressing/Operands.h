#pragma once

#include "templates/Kit/Addressing/Sequence.h"

namespace lanewise {

/// The tensors of an attention launch, as a kernel addresses them.
struct Operands {
  /// With `transposed`, `q` and `k` give sizes as transposed mods see them: each query head's keys
  /// are its rows, and its queries their keys. By default that is as the op's mods are.
  Operands(lw::Attends op, const Target &target, bool transposed);
  Operands(lw::Attends op, const Target &target);

  /// Query heads for each kv head.
  Formula group() const { return "(" + q.heads() + " / " + k.heads() + ")"; }
  /// Bounds on one sequence's lengths. The caller's hints come into them, so they may steer speed
  /// but never a result.
  Formula longestQueries() const;
  Formula longestKeys() const;
  /// Of one token of one kv head, K and V together.
  int keyBytes() const { return (k.cols + v.cols) * tile::bytesOf(k.element); }
  /// Keys before this one are behind every query's window.
  Val firstKey(KernelBuilder &builder, const Sequence &sequence) const;

  Geometry geometry;
  RowTensor q, k, v, out, lse;
  Sequences sequences;
  /// What buffers hold: the element that matmul takes, and head dims padded with zeros.
  mlir::Type operand;
  int depth, width;

private:
  std::optional<Formula> windowLeft;
  bool transposed;
};

} // namespace lanewise
