// What the e4m3 numbers of Q, K and V are multiplied by. Each scale is (batch, heads, blocks).
#pragma once

#include "templates/Attention/Op.h"
#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Signature/Sequences.h"
#include "templates/Kit/Softmax/OnlineSoftmax.h"

namespace lanewise {

/// Of one piece of work. A tile of keys lies within one block, and `begin` is its first key.
class Descales {
public:
  static void declare(lw::AttentionOp op, const rules::Sequences &queries, const Operands &tensors);

  Descales(KernelBuilder &k, lw::AttentionOp op, const Operands &tensors, const Work &work,
           mlir::Type scores);

  bool byBlock() const { return block > 0; }
  /// For each row, Q's times K's.
  Val ofScores(const Val &begin) const { return byBlock() ? timesKeys(begin) : ofAllTiles; }
  Val ofValues(const Val &begin) const { return read(tensors.v, work.kvHead, work.kvStart, begin); }

  /// `products` times `factors`, of which as much as can be is left to the softmax.
  Scores folded(const Val &products, const Val &factors) const;

private:
  Val timesKeys(const Val &begin) const;
  /// The scale of `rows`, at a token of the sequence that starts at `start`.
  Val read(const RowTensor &rows, const Val &head, const Val &start, const Val &token) const;

  KernelBuilder &k;
  const Operands &tensors;
  const Work &work;
  int block;      ///< Its tokens; 0 where a sequence is one.
  Val ofAllTiles; ///< What of `ofScores` no tile changes: Q's scale, and without blocks K's.
};

} // namespace lanewise
