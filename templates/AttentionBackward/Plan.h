#pragma once

#include "templates/AttentionBackward/Op.h"
#include "templates/AttentionBackward/Schedule.h"
#include "templates/Kit/Masks/MaskAids.h"
#include "templates/Kit/Mods/Staging.h"

namespace lanewise::backward {

/// A float is summed exactly, and so in any order, in this many `i64`s. Each takes 32 bits of it,
/// from `leastBit` up.
constexpr int limbs = 4;
constexpr double leastBit = 0x1p-80;

/// The tensors of one variant, how its work is cut, and where its sums lie in the workspace.
///
/// A strip is a tile of keys in one query head. It keeps its dK and dV in registers while it meets
/// its live tiles of queries, and adds each one's dQ to sums in float32.
///
/// Head dims that are too large for that are cut, and all the strips are run once for each pair of
/// a half of K and a slice of V. Such a pass finds the whole scores, but only its half of dQ and
/// dK. The gradients are linear in dP, so a slice of V is a backward pass by itself, with its own
/// delta.
struct Plan {
  Plan(lw::AttentionBackwardOp op, const Schedule &schedule, const Target &target);

  /// A batch row and a head as one number. A packed tensor has no batch axis.
  Val sliceOf(KernelBuilder &k, const Val &batch, const Val &head, const RowTensor &tensor) const;
  /// The place of a row of `tensor` in sums that are ordered by slice and token.
  Val rowOf(KernelBuilder &k, const Val &batch, const Val &head, const Val &token,
            const RowTensor &tensor) const;

  /// The address of the delta of such a row, over one slice of V.
  Val deltaAt(KernelBuilder &k, const Val &row, const Val &valueSlice) const {
    return k.wideArgument(deltas) + (row * valueSlices + valueSlice.u64()) * 4;
  }

  int passes() const { return halves * valueSlices; }
  Val halfOf(const Work &work) const { return work.slice % halves; }
  Val valueSliceOf(const Work &work) const { return work.slice / halves; }

  mutable lw::AttentionBackwardOp op;
  const Schedule &schedule;
  const Target &target;
  Operands tensors;
  Operands turned; ///< As the transposed mods see them.
  RowTensor dOut, dLse, dQ, dK, dV;
  MaskAids aids;
  llvm::SmallVector<StagedValue> staged;
  int halves, valueSlices;
  int depth, width;       ///< Of the buffers of Q and K, and of V and dO.
  int keyCols, valueCols; ///< Of the sums of dK and dV.
  /// Whether blocks add to dQ, dK and dV in a fixed order. That also spares a CPU its atomics.
  bool ordered;

  Formula slices, strips; ///< The strips are those of one slice.
  Formula parts;          ///< Where strips are few, each is cut along its queries.
  Formula pieces;         ///< All the parts of all the strips, in one pass.
  Formula summed;         ///< Whether several pieces share a row of dK.
  Formula queryTiles, markWords;

  /// Addresses. `cleared` bytes from `queue` on start as 0.
  Formula deltas, queue, querySums, keySums, valueSums, queryTurns, keyTurns, marks;
  struct Learnt {
    std::string name;
    Formula elements, limbs; ///< The limbs' address is empty unless the op is deterministic.
  };
  std::vector<Learnt> learnt;
  Formula cleared, workspaceBytes;
};

/// The tokens of all the batch rows and heads.
Formula rowsOf(const RowTensor &tensor);

/// Computes each query's delta, and clears all that is added to.
void buildPrepare(mlir::ModuleOp variant, const Plan &plan);
/// Builds the body of the main kernel.
void buildStrips(KernelBuilder &k, const Plan &plan);
/// Rounds the sums into the gradients, and finds that of the sinks.
void buildFinish(mlir::ModuleOp variant, const Plan &plan);

} // namespace lanewise::backward
