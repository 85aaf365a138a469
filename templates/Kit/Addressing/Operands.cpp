#include "templates/Kit/Addressing/Operands.h"

#include "dialects/Lw/Masks.h"
#include "templates/Kit/Ir/Settings.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

RowTensor lseOf(const Geometry &geometry, Type f32) {
  if (geometry.packed())
    return {"lse", f32, 1, RowTensor::noAxis, 0, 1};
  return {"lse", f32, 1, 0, 1, 2};
}

} // namespace

Operands::Operands(lw::Attends op, const Target &target)
    : Operands(op, target, op->hasAttr(lw::transposedAttr)) {}

Operands::Operands(lw::Attends op, const Target &target, bool transposed)
    : geometry(Geometry::of(op)), q(geometry.likeQueries("q", op.getHeadDim())),
      k(geometry.likeCache("k", q.cols)), v(geometry.likeCache("v", op.getVHeadDim())),
      out(geometry.likeQueries("out", v.cols)),
      lse(lseOf(geometry, Float32Type::get(op.getContext()))),
      sequences(geometry, q, k, transposed),
      operand(target.halfMatmul ? op.getDtype() : lse.element),
      depth(llvm::alignTo(q.cols, target.matmulStep)),
      width(llvm::alignTo(v.cols, target.matmulStep)),
      takesWorkPlan((geometry.packed() || geometry.paged()) && !isa<lw::Backward>(*op) &&
                    !SymbolTable::lookupSymbolIn(op->getParentOp(), workPlan)),
      windowLeft(transposed ? std::nullopt : windowSide(op.getWindowLeftAttr())),
      transposed(transposed), sliceCols(v.cols) {
  q.element = op.getQDtype().value_or(q.element);
  if (isFp8() && target.fp8Matmul) {
    operand = q.element;
    depth = llvm::alignTo(q.cols, 2 * target.matmulStep);
  }
  if (transposed)
    q.otherTokens = std::exchange(k, q).tokens();
}

Operands Operands::inSlices(const Target &target) const {
  if (target.lanes == 1)
    return *this;
  Operands cut = *this;
  cut.slices = llvm::divideCeilSigned(v.cols, isFp8() ? widestSums / 2 : widestSums);
  cut.sliceCols = llvm::alignTo(llvm::divideCeilSigned(v.cols, cut.slices), isFp8() ? 16 : 8);
  cut.width = llvm::alignTo(cut.sliceCols, target.matmulStep);
  return cut;
}

RowTensor Operands::sliceOf(const RowTensor &tensor, const Val &slice) const {
  return slices == 1 ? tensor : tensor.slice(min(slice * sliceCols, v.cols - sliceCols), sliceCols);
}

Formula Operands::longestQueries() const {
  if (!geometry.packed())
    return q.tokens();
  // With no hint, suppose that no sequence is empty.
  return formatv("(max_seqlen_q.value > 0 ? min(max_seqlen_q.value, {0}) : max({0} - {1} + 1, 1))",
                 q.tokens(), sequences.count());
}

Formula Operands::longestKeys() const {
  return formatv("({1}.value > 0 ? min({1}.value, {0}) : {0})", sequences.capacity(),
                 transposed ? "max_seqlen_q" : "max_seqlen_kv");
}

Val Operands::firstKey(KernelBuilder &builder, const Sequence &sequence) const {
  if (!windowLeft)
    return builder.i32(0);
  return max(sequence.kvLen - sequence.qLen - builder.intArgument(*windowLeft), 0);
}

} // namespace lanewise
