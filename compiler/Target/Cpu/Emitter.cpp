#include "compiler/Target/Cpu/Emitter.h"

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise::cpu {
namespace {

/// LLVM has no 8-bit floats.
Type storedAs(Type element) {
  return tile::bytesOf(element) == 1 ? IntegerType::get(element.getContext(), 8) : element;
}

Value fromStored(Emitter &b, Value stored, Type element) {
  if (element.isInteger(1))
    return b.is(stored, Emitter::Int::ne, 0);
  return element == storedAs(element) ? stored : b.cast<arith::BitcastOp>(stored, element);
}

} // namespace

Emitter::Values Emitter::fold(int64_t end, int64_t step, ValueRange initial,
                              function_ref<Values(Value, ValueRange)> body) {
  if (end <= 0)
    return initial;
  if (end <= step)
    return body(index(0), initial);
  return fold(index(end), step, initial, body);
}

Emitter::Values Emitter::fold(Value end, int64_t step, ValueRange initial,
                              function_ref<Values(Value, ValueRange)> body) {
  const Values bounds = {index(0), end, index(step)};
  auto op = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2], initial,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  const InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  scf::YieldOp::create(*this, body(op.getInductionVar(), op.getRegionIterArgs()));
  return op.getResults();
}

void Emitter::loop(int64_t end, int64_t step, function_ref<void(Value)> body) {
  fold(end, step, {}, [&](Value at, ValueRange) {
    body(at);
    return Values();
  });
}

void Emitter::pieces(int64_t end, int64_t step, function_ref<void(Value, int64_t)> body) {
  const int64_t rest = end % step;
  loop(end - rest, step, [&](Value at) { body(at, step); });
  if (rest != 0)
    body(index(end - rest), rest);
}

void Emitter::branch(Value flag, function_ref<void()> then, function_ref<void()> otherwise) {
  auto op = scf::IfOp::create(*this, flag, /*withElseRegion=*/static_cast<bool>(otherwise));
  const InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  then();
  if (!otherwise)
    return;
  setInsertionPointToStart(op.elseBlock());
  otherwise();
}

Value Emitter::pointerTo(Value address) {
  return cast<LLVM::IntToPtrOp>(address, getType<LLVM::LLVMPointerType>());
}

Value Emitter::advance(Value pointer, Type element, Value count) {
  return make<LLVM::GEPOp>(pointer.getType(), getIntegerType(8 * tile::bytesOf(element)), pointer,
                           count, LLVM::GEPNoWrapFlags::inbounds);
}

Value Emitter::advance(const Matrix &matrix, Value from, int64_t down, int64_t right) {
  const int64_t inPanel = matrix.inPanels ? down % panelRows : 0;
  const int64_t count =
      (down - inPanel) * matrix.cols + inPanel + right * (matrix.inPanels ? panelRows : 1);
  return count == 0 ? from : advance(from, matrix.element, index(count));
}

Value Emitter::at(const Matrix &matrix, Value row, Value col) {
  if (matrix.inPanels) {
    const Value inPanel = andi(row, panelRows - 1);
    row = subi(row, inPanel);
    col = addi(muli(col, panelRows), inPanel);
  }
  const Value rowStart = advance(matrix.base, matrix.element, muli(row, index(matrix.cols)));
  return advance(rowStart, matrix.element, col);
}

Value Emitter::load(Type type, Value pointer) {
  const Type element = getElementTypeOrSelf(type);
  const Value stored =
      make<LLVM::LoadOp>(like(type, storedAs(element)), pointer, tile::bytesOf(element));
  return fromStored(*this, stored, element);
}

void Emitter::store(Value value, Value pointer) {
  const Type element = getElementTypeOrSelf(value);
  if (element.isInteger(1))
    value = cast<arith::ExtUIOp>(value, storedAs(element));
  else if (element != storedAs(element))
    value = cast<arith::BitcastOp>(value, storedAs(element));
  LLVM::StoreOp::create(*this, value, pointer, tile::bytesOf(element));
}

Value Emitter::loadColumn(const Matrix &matrix, Value row, Value col) {
  return load(vectorOf(matrix.element), at(matrix, row, col));
}

Value Emitter::gather(Type element, Value addresses) {
  const Value pointers = pointerTo(addresses);
  const Value everyLane = splat(make<arith::ConstantOp>(getBoolAttr(true)));
  const Value stored = make<LLVM::masked_gather>(vectorOf(storedAs(element)), pointers, everyLane,
                                                 ValueRange(), tile::bytesOf(element));
  return fromStored(*this, stored, element);
}

Value Emitter::splat(Value value, int64_t lanes) {
  if (isa<VectorType>(value.getType()))
    return value;
  const VectorType type = vectorOf(value.getType(), lanes);
  if (auto constant = value.getDefiningOp<arith::ConstantOp>())
    return make<arith::ConstantOp>(
        DenseElementsAttr::get(type, ArrayRef<Attribute>(constant.getValue())));
  const Value empty = make<LLVM::PoisonOp>(type);
  const Value first = make<LLVM::InsertElementOp>(empty, value, index(0));
  return shuffle(first, empty, lanes, [](int) { return 0; });
}

Value Emitter::shuffle(Value a, Value b, int64_t lanes, function_ref<int(int)> source) {
  return make<LLVM::ShuffleVectorOp>(
      a, b, llvm::map_to_vector(llvm::seq(static_cast<int>(lanes)), source));
}

Value Emitter::mulAdd(Value a, Value b, Value c) { return make<LLVM::FMulAddOp>(a, b, c); }

} // namespace lanewise::cpu
