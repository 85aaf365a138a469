#include "dialects/Tile/Tile.h"

using namespace mlir;

namespace lanewise::tile {
namespace {

LogicalResult verifyBody(Operation *op, TypeRange takes, TypeRange yields) {
  Block &body = op->getRegion(0).front();
  if (TypeRange(body.getArgumentTypes()) != takes)
    return op->emitOpError("body must take (") << takes << ")";
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      TypeRange(body.back().getOperandTypes()) != yields)
    return op->emitOpError("body must yield (") << yields << ")";
  return success();
}

LogicalResult verifyMessage(Operation *op, PipelineType pipeline, size_t words) {
  if (std::cmp_equal(words, pipeline.getWords()))
    return success();
  return op->emitOpError("has ") << words << " message words, but the pipeline carries "
                                 << pipeline.getWords();
}

LogicalResult verifyAlike(Operation *op, StringRef name, Type tile, Value buffer) {
  if (shapeOf(buffer.getType()) != shapeOf(tile) || elementOf(buffer.getType()) != elementOf(tile))
    return op->emitOpError(name) << " must have the buffer's shape and element type";
  return success();
}

/// Whether `part` has one column for each thread that shares a row of `whole`.
bool isPerThread(Type part, Type whole) {
  return encodingOf(part) && encodingOf(whole) &&
         encodingOf(part).getLayout() == encodingOf(whole).getLayout().perThread();
}

} // namespace

LogicalResult MapOp::verify() {
  if (getNumResults() == 0)
    return emitOpError("needs a result");
  const Coord shape = shapeOf(getType(0));
  SmallVector<Type> takes(2, IntegerType::get(getContext(), 32));
  SmallVector<Type> yields;
  for (Type type : getOperandTypes()) {
    if (shapeOf(type) != shape && shapeOf(type) != Coord{shape.row, 1} &&
        !isPerThread(type, getType(0)))
      return emitOpError("input ") << type << " does not broadcast to the result's shape";
    takes.push_back(elementOf(type));
  }
  for (Type type : getResultTypes()) {
    if (shapeOf(type) != shape)
      return emitOpError("results differ in shape");
    yields.push_back(elementOf(type));
  }
  return verifyBody(*this, takes, yields);
}

LogicalResult ReduceOp::verify() {
  if (shapeOf(getInput().getType()).row != shapeOf(getType()).row)
    return emitOpError("must keep the number of rows");
  return success();
}

LogicalResult MatmulOp::verify() {
  const Coord lhs = shapeOf(getLhs().getType());
  Coord rhs = shapeOf(getRhs().getType());
  if (getTransposed())
    std::swap(rhs.row, rhs.col);
  else
    rhs.col = std::min(rhs.col, shapeOf(getType()).col);
  if (lhs.col != rhs.row || shapeOf(getType()) != Coord{lhs.row, rhs.col})
    return emitOpError("cannot multiply ") << lhs.row << "x" << lhs.col << " by " << rhs.row << "x"
                                           << rhs.col << " into " << getType();
  if (elementOf(getLhs().getType()) != getRhs().getType().getElement())
    return emitOpError("operands differ in element type");
  if (getAcc() && getAcc().getType() != getType())
    return emitOpError("accumulator and result differ in type");
  return success();
}

LogicalResult LoadOp::verify() { return verifyAlike(*this, "result", getType(), getBuffer()); }

LogicalResult PutOp::verify() {
  return verifyAlike(*this, "input", getInput().getType(), getBuffer());
}

LogicalResult PickOp::verify() {
  const Type element = getBuffer().getType().getElement();
  if (getType().getElementType() != element)
    return emitOpError("result must have the buffer's element type");
  if (!llvm::is_contained({4, 8, 16}, getType().getNumElements() * bytesOf(element)))
    return emitOpError("result must have 4, 8 or 16 bytes");
  return success();
}

LogicalResult StoreOp::verify() {
  if (std::cmp_greater(getCols(), shapeOf(getInput().getType()).col))
    return emitOpError("stores more columns than the tile has");
  Builder b(getContext());
  return verifyBody(*this, {b.getI32Type()}, {b.getI64Type(), b.getI1Type()});
}

LogicalResult GatherOp::verify() {
  if (getRun() == 0 || getBuffer().getType().getCols() % getRun() != 0)
    return emitOpError("run must divide the buffer's columns");
  Builder b(getContext());
  SmallVector<Type> yields = {b.getI64Type(), b.getI1Type()};
  Block &body = getBody().front();
  if (!body.empty() && body.back().getNumOperands() == 3)
    yields.push_back(b.getI1Type());
  return verifyBody(*this, {b.getI32Type(), b.getI32Type()}, yields);
}

LogicalResult TabulateOp::verify() {
  const BufferType buffer = getBuffer().getType();
  if (buffer.getCols() != 1 || bytesOf(buffer.getElement()) < 4)
    return emitOpError("needs a buffer of one column of 32-bit or 64-bit numbers");
  return verifyBody(*this, {IntegerType::get(getContext(), 32)}, {buffer.getElement()});
}

LogicalResult SpreadOp::verify() {
  const BufferType buffer = getBuffer().getType();
  const Coord shape = shapeOf(getType());
  const int length = shape.col + (getDiagonal() ? shape.row - 1 : 0);
  if (buffer.getCols() != 1 || buffer.getRows() < length ||
      buffer.getElement() != elementOf(getType()))
    return emitOpError("needs a buffer of one column, with ")
           << length << " of the result's elements";
  return success();
}

LogicalResult RolesOp::verify() {
  if (getThreads().size() != getNumRegions() || getRegisters().size() != getNumRegions())
    return emitOpError("needs a thread count and a register count for each role");
  return success();
}

LogicalResult CommitOp::verify() {
  return verifyMessage(*this, getPipeline().getType(), getMessage().size());
}

LogicalResult TakeOp::verify() {
  return verifyMessage(*this, getPipeline().getType(), getNumResults());
}

} // namespace lanewise::tile
