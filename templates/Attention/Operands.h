// The tensors of an attention launch, as a kernel addresses them.
#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/Ir/KernelBuilder.h"

namespace lanewise {

/// A tensor of rows, each named by a batch row, a head and a token.
struct RowTensor {
  std::string name;
  mlir::Type element;
  int cols;
  int batchAxis, headAxis, tokenAxis;

  Formula size(int axis) const;
  Formula batches() const { return size(batchAxis); }
  Formula heads() const { return size(headAxis); }
  Formula tokens() const { return size(tokenAxis); }

  Val address(KernelBuilder &k, const Val &batch, const Val &head, const Val &token) const;
  /// For boxes of `tokens` rows, placed by (token, head, batch).
  Val boxes(KernelBuilder &k, int tokens) const;

private:
  Formula byteStride(int axis) const;
};

struct Operands {
  Operands(lw::AttentionOp op, const Target &target);

  RowTensor q, k, v, out, lse;
  /// What buffers hold: the element that matmul takes, and head dims padded with zeros.
  mlir::Type operand;
  int depth, width;
};

} // namespace lanewise
