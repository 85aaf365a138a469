#include "templates/Attention/Operands.h"

#include "templates/Signature.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {

Formula RowTensor::size(int axis) const { return llvm::formatv("{0}.size[{1}]", name, axis); }

Formula RowTensor::byteStride(int axis) const {
  return llvm::formatv("{0}.stride[{1}] * {2}", name, axis, tile::bytesOf(element));
}

Val RowTensor::address(KernelBuilder &k, const Val &batch, const Val &head,
                       const Val &token) const {
  Val address = k.wideArgument(name + ".address");
  for (const auto &[axis, index] :
       {std::pair{batchAxis, batch}, {headAxis, head}, {tokenAxis, token}})
    address = address + index.u64() * k.wideArgument(byteStride(axis));
  return address;
}

Val RowTensor::boxes(KernelBuilder &k, int boxTokens) const {
  const int panel = tile::Swizzle::panelBytes / tile::bytesOf(element);
  return k.tensorMap(
      {.dtype = dtypeOf(element),
       .address = name + ".address",
       .sizes = {std::to_string(cols), tokens(), heads(), batches()},
       .byteStrides = {byteStride(tokenAxis), byteStride(headAxis), byteStride(batchAxis)},
       .box = {std::to_string(panel), std::to_string(boxTokens), "1", "1"}});
}

Operands::Operands(lw::AttentionOp op, const Target &target) {
  const Type f32 = Float32Type::get(op.getContext());
  const bool headsFirst = op.getLayout() == lw::Layout::Bhsd;
  auto rows = [&](const char *name, uint32_t cols) {
    return RowTensor{name, op.getDtype(),      static_cast<int>(cols),
                     0,    headsFirst ? 1 : 2, headsFirst ? 2 : 1};
  };
  q = rows("q", op.getHeadDim());
  k = rows("k", op.getHeadDim());
  v = rows("v", op.getVHeadDim());
  out = rows("out", op.getVHeadDim());
  lse = {"lse", f32, 1, 0, 1, 2};
  operand = target.halfMatmul ? op.getDtype() : f32;
  depth = static_cast<int>(llvm::alignTo(q.cols, target.matmulStep));
  width = static_cast<int>(llvm::alignTo(v.cols, target.matmulStep));
}

} // namespace lanewise
