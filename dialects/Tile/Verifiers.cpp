#include "dialects/Tile/SharedMemory.h"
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

/// Whether the layout of `part` is one that a reduce of `whole` may give. Both have layouts.
bool isReduced(Value part, Value whole, Along along) {
  const Layout rows = asRows(layoutOf(whole), along), given = asRows(layoutOf(part), along);
  return given == rows.perRow() || given == rows.perThread();
}

bool hasLayout(Value tile) { return static_cast<bool>(encodingOf(tile.getType())); }

LogicalResult verifyBroadcast(MapOp op, Value input) {
  const Value result = op.getResult(0);
  if (hasLayout(input) &&
      (encodingOf(input.getType()) == encodingOf(result.getType()) ||
       isReduced(input, result, Along::Rows) || isReduced(input, result, Along::Cols)))
    return success();
  const Coord shape = shapeOf(result.getType());
  if (!llvm::is_contained({shape, Coord{shape.row, 1}, Coord{1, shape.col}},
                          shapeOf(input.getType())))
    return op.emitOpError("input ")
           << input.getType() << " does not broadcast to the result's shape";
  if (hasLayout(input))
    return op.emitOpError("input ") << input.getType() << " disagrees with the result's layout";
  return success();
}

} // namespace

LogicalResult verifyTilesAgree(Operation *op) {
  std::optional<int> threads; // 0 for no layout.
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  for (const Type type : llvm::make_filter_range(types, llvm::IsaPred<RankedTensorType>)) {
    const LayoutAttr encoding = encodingOf(type);
    if (encoding && !encoding.getLayout().covers(shapeOf(type)))
      return op->emitOpError("has ") << type << ", whose layout does not cover it exactly";
    const int own = encoding ? encoding.getLayout().threadCount() : 0;
    if (threads.value_or(own) != own)
      return op->emitOpError("has tiles that are not laid out over the same threads");
    threads = own;
  }
  return success();
}

LogicalResult MapOp::verify() {
  if (getNumResults() == 0)
    return emitOpError("needs a result");
  const Coord shape = shapeOf(getType(0));
  SmallVector<Type> takes(2, IntegerType::get(getContext(), 32));
  SmallVector<Type> yields;
  for (const Value input : getInputs()) {
    if (failed(verifyBroadcast(*this, input)))
      return failure();
    takes.push_back(elementOf(input.getType()));
  }
  for (Type type : getResultTypes()) {
    if (shapeOf(type) != shape)
      return emitOpError("results differ in shape");
    if (encodingOf(type) != encodingOf(getType(0)))
      return emitOpError("results differ in layout");
    yields.push_back(elementOf(type));
  }
  return verifyBody(*this, takes, yields);
}

LogicalResult ReduceOp::verify() {
  const Coord from = shapeOf(getInput().getType()), to = shapeOf(getType());
  if (getAlong() == Along::Diagonals) {
    if (const int diagonals = from.row + from.col - 1; to.col != 1 || to.row < diagonals)
      return emitOpError("must give one column of at least ") << diagonals << " rows";
    return success();
  }
  if (getAlong() == Along::Rows && from.row != to.row)
    return emitOpError("must keep the number of rows");
  if (getAlong() == Along::Cols && from.col != to.col)
    return emitOpError("must keep the number of columns");
  if (hasLayout(getInput()) && !isReduced(getResult(), getInput(), getAlong()))
    return emitOpError("result disagrees with the input's layout");
  return success();
}

LogicalResult ScanOp::verify() {
  if (getAlong() == Along::Diagonals)
    return emitOpError("runs only along rows or columns");
  return success();
}

LogicalResult ConvertOp::verify() {
  if (getInput().getType().clone(getType().getElementType()) != getType())
    return emitOpError("must keep the shape and the layout");
  return success();
}

LogicalResult TransposeOp::verify() {
  if (shapeOf(getInput().getType()).transposed() != shapeOf(getType()) ||
      (hasLayout(getInput()) && layoutOf(getInput()).transposed() != layoutOf(getResult())))
    return emitOpError("must transpose the shape and the layout");
  return success();
}

LogicalResult ConvertLayoutOp::verify() {
  if (shapeOf(getInput().getType()) != shapeOf(getType()))
    return emitOpError("must keep the shape");
  return success();
}

LogicalResult ReinterpretOp::verify() {
  if (!hasLayout(getInput()) ||
      std::cmp_greater(int64_t{getFirst()} + layoutOf(getResult()).valueCount(),
                       layoutOf(getInput()).valueCount()))
    return emitOpError("needs layouts, and can take only values that a thread has");
  return success();
}

LogicalResult MatmulOp::verify() {
  const bool lhsIsTile = !isa<BufferType>(getLhs().getType());
  if (lhsIsTile && getLhsTransposed())
    return emitOpError("transposes only buffers; a tile takes tile.transpose");
  Coord lhs = shapeOf(getLhs().getType());
  if (getLhsTransposed())
    lhs = lhs.transposed();
  Coord rhs = shapeOf(getRhs().getType());
  if (getTransposed())
    rhs = rhs.transposed();
  else
    rhs.col = std::min(rhs.col, shapeOf(getType()).col);
  if (lhs.col != rhs.row || shapeOf(getType()) != Coord{lhs.row, rhs.col})
    return emitOpError("cannot multiply ") << lhs.row << "x" << lhs.col << " by " << rhs.row << "x"
                                           << rhs.col << " into " << getType();
  if (elementOf(getLhs().getType()) != getRhs().getType().getElement())
    return emitOpError("operands differ in element type");
  if (isE4m3(getRhs().getType().getElement()) && (!getTransposed() || getLhsTransposed()))
    return emitOpError("needs the rows of e4m3 operands to run along the depth");
  if (getAcc() && getAcc().getType() != getType())
    return emitOpError("accumulator and result differ in type");
  if (lhsIsTile && hasLayout(getLhs()) &&
      layoutOf(getLhs()).perRow() != layoutOf(getResult()).perRow())
    return emitOpError("left operand disagrees with the result's layout");
  return success();
}

LogicalResult LoadOp::verify() { return verifyAlike(*this, "result", getType(), getBuffer()); }

LogicalResult PutOp::verify() {
  return verifyAlike(*this, "input", getInput().getType(), getBuffer());
}

LogicalResult TransposeCopyOp::verify() {
  const BufferType from = getFrom().getType(), to = getTo().getType();
  if (!isE4m3(from.getElement()) || !isE4m3(to.getElement()) ||
      shapeOf(from).transposed() != shapeOf(to))
    return emitOpError("needs buffers of e4m3, each of the other's transposed shape");
  if (from.getRows() % 32 != 0 || from.getCols() % 16 != 0)
    return emitOpError("takes rows in multiples of 32, and columns in multiples of 16");
  return success();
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
  if (getAdd() && !getElement().isF32() && !(getElement().isInteger(64) && scatters()))
    return emitOpError("adds only to f32, or to i64 in a scatter");
  Builder b(getContext());
  SmallVector<Type> takes(scatters() ? 2 : 1, b.getI32Type());
  if (getPlaces()) {
    if (!scatters() || getPlaces().getType().clone(b.getF32Type()) != getInput().getType())
      return emitOpError("takes places only in a scatter, and laid out as its input");
    takes.push_back(b.getI64Type());
  }
  return verifyBody(*this, takes, {b.getI64Type(), b.getI1Type()});
}

LogicalResult TmaStoreOp::verify() {
  const BufferType buffer = getBuffer().getType();
  if (buffer.getCols() * bytesOf(buffer.getElement()) % Swizzle::panelBytes != 0 ||
      buffer.getRows() % Swizzle::period != 0)
    return emitOpError("needs a multiple of 8 rows, each a multiple of 128 bytes");
  if (getAdd() && !isa<Float32Type, Float16Type, BFloat16Type>(buffer.getElement()))
    return emitOpError("adds only f32, f16 and bf16");
  return success();
}

int GatherOp::width() {
  return static_cast<int>(getCols() > 0 ? getCols() : getBuffer().getType().getCols());
}

bool GatherOp::scales() {
  Block &body = getBody().front();
  return !body.empty() && body.back().getNumOperands() == 3 &&
         body.back().getOperand(2).getType().isF32();
}

LogicalResult ViewOp::verify() {
  if (bytesOfBuffer(getType()) > bytesOfBuffer(getBuffer().getType()))
    return emitOpError("is larger than its buffer");
  return success();
}

LogicalResult GatherOp::verify() {
  if (getRun() == 0 || width() % getRun() != 0)
    return emitOpError("run must divide the buffer's columns");
  if ((getFirstCol() | getCols()) % 64 != 0 ||
      int64_t{getFirstCol()} + width() > getBuffer().getType().getCols())
    return emitOpError("first_col and cols must be multiples of 64, within the buffer");
  if (scales() &&
      (!isa<Float8E4M3FNType>(getElement()) || getBuffer().getType().getElement().isF16()))
    return emitOpError("scales only e4m3 numbers, into bf16 or f32");
  Builder b(getContext());
  SmallVector<Type> yields = {b.getI64Type(), b.getI1Type()};
  Block &body = getBody().front();
  if (!body.empty() && body.back().getNumOperands() == 3)
    yields.push_back(scales() ? Type(b.getF32Type()) : b.getI1Type());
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
