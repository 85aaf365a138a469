#pragma once

#include "templates/Kit/Addressing/Sequence.h"

namespace lanewise {

/// The most columns of sums that a GPU's matmul group has the registers for.
constexpr int widestSums = 256;

/// The optional tensor in which launches with the same lengths share their plan.
constexpr llvm::StringLiteral workPlan = "work_plan";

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
  /// Whether Q is of e4m3, as K and V then are.
  bool isFp8() const { return tile::isE4m3(q.element); }
  /// Whether a tensor's elements change on their way to a buffer, which TMA cannot do.
  bool widens(const RowTensor &tensor) const { return tensor.element != operand; }
  /// Keys before this one are behind every query's window.
  Val firstKey(KernelBuilder &builder, const Sequence &sequence) const;

  /// These, with the output computed in as few slices of its columns as leave each `widestSums` or
  /// fewer, or in FP8, which keeps two tiles of sums, half that. `width` is then a slice's.
  Operands inSlices(const Target &target) const;
  /// That slice of `v` or `out`. Slices are equally wide, so the last may overlap the one before.
  RowTensor sliceOf(const RowTensor &tensor, const Val &slice) const;

  Geometry geometry;
  RowTensor q, k, v, out, lse;
  Sequences sequences;
  /// What buffers hold: the element that matmul takes, and head dims padded with zeros.
  mlir::Type operand;
  int depth, width;
  int slices = 1;
  bool takesWorkPlan;

private:
  std::optional<Formula> windowLeft;
  bool transposed;
  int sliceCols;
};

} // namespace lanewise
