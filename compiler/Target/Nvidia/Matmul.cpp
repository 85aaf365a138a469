#include "compiler/Target/Nvidia/Lowering.h"

using namespace mlir;

namespace lanewise {
namespace {

using tile::Swizzle;

constexpr int stepDepth = 16;
constexpr int groupRows = 64;

/// A descriptor counts bytes in sixteens. It holds the address in bits 0-13, the distance between
/// panels in 16-29, that between groups of eight rows in 32-45, and the swizzle in 62-63.
Val descriptor(const Val &address, const Swizzle &buffer) {
  constexpr int64_t swizzle128 = int64_t{1} << 62;
  constexpr int64_t groupStride = Swizzle::period * Swizzle::panelBytes / 16;
  const Val low = ((address >> 4) & 0x3fff) | (buffer.panelStride() / 16 << 16);
  return low.u64() | (swizzle128 | groupStride << 32);
}

/// What each step of the depth adds to a descriptor.
SmallVector<int32_t> steps(const Swizzle &buffer, int depth, bool rowsAreDepth) {
  SmallVector<int32_t> offsets;
  for (int at = 0; at < depth; at += stepDepth)
    offsets.push_back((rowsAreDepth ? buffer.offset(at, 0) : buffer.offset(0, 2 * at)) / 16);
  return offsets;
}

} // namespace

Vals NvidiaLowering::pack(const Vals &values, Type element) {
  Vals words;
  for (size_t i = 0; i < values.size(); i += 2)
    words.push_back(e.fold<ptx::PackOp>(element, values[i], values[i + 1]));
  return words;
}

/// Pairs of an accumulator's values, in their order, are the registers of a matmul's left operand.
void NvidiaLowering::lower(tile::ConvertOp op) {
  define(op, pack(partsOf(op.getInput()), op.getType().getElementType()));
}

void NvidiaLowering::lower(tile::MatmulOp op) {
  const int depth = tile::shapeOf(op.getLhs().getType()).col;
  Vals lhs = partsOf(op.getLhs());
  SmallVector<int32_t> lhsSteps;
  if (isa<tile::BufferType>(op.getLhs().getType())) {
    const Val group = warp / (groupThreads / lanes);
    const Swizzle buffer = swizzleOf(op.getLhs());
    lhs = {descriptor(lhs[0] + group * (groupRows * Swizzle::panelBytes), buffer)};
    lhsSteps = steps(buffer, depth, false);
  }
  const Swizzle rhs = swizzleOf(op.getRhs());
  const bool rowsAreDepth = !op.getTransposed();
  auto product = e.make<ptx::WgmmaOp>(
      SmallVector<Type>(layoutOf(op).valueCount(), e.getF32Type()),
      op.getRhs().getType().getElement(), valuesOf(lhs), descriptor(scalar(op.getRhs()), rhs),
      op.getAcc() ? valuesOf(partsOf(op.getAcc())) : SmallVector<Value>(), lhsSteps,
      steps(rhs, depth, rowsAreDepth), rowsAreDepth);
  define(op, e.wrapAll(product.getResults()));
}

void NvidiaLowering::lower(tile::WaitOp op) {
  const SmallVector<Value> inputs = valuesOf(partsOf(op.getInput()));
  auto wait = e.make<ptx::WgmmaWaitOp>(ValueRange(inputs).getTypes(), inputs, op.getPending());
  define(op, e.wrapAll(wait.getResults()));
}

} // namespace lanewise
