#include "compiler/Target/Cpu/Lowering.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise::cpu {
namespace {

/// What a value in a map's body varies with, as a set of bits.
enum Varies : uint8_t { Never = 0, ByRow = 1, ByCol = 2, ByBoth = 3 };

/// Emits each op of a map's body in the outermost loop that it can run in. A value that varies by
/// row is a vector, and any other a scalar.
class MapLowering {
public:
  MapLowering(tile::MapOp op, Scratch &scratch)
      : b(op), body(op.getBody().front()), oneRow(tile::shapeOf(op.getType(0)).row == 1) {
    for (const Value input : op.getInputs())
      inputs.push_back(scratch.matrixOf(b, input));
    for (const Value result : op.getResults())
      results.push_back(scratch.matrixOf(b, result));
    classify();
  }

  void run() {
    emitOps({Never});
    b.loop(results[0].rows, panelRows, [&](Value row) {
      values.map(body.getArgument(0), b.addi(b.splat(b.narrow(row)), laneNumbers()));
      loadInputs(ByRow, row, b.index(0));
      emitOps({ByRow});
      b.loop(results[0].cols, 1, [&](Value col) { emitColumn(row, col); });
    });
  }

private:
  Value elementOfInput(size_t input) { return body.getArgument(2 + input); }

  void classify() {
    varies[body.getArgument(0)] = ByRow;
    varies[body.getArgument(1)] = ByCol;
    for (auto [i, input] : llvm::enumerate(inputs))
      varies[elementOfInput(i)] = input.cols == 1 ? ByRow : ByBoth;
    for (Operation &op : body)
      for (const Value result : op.getResults())
        varies[result] = variationOf(op);
  }

  Varies variationOf(Operation &op) const {
    unsigned bits = Never;
    for (const Value operand : op.getOperands())
      bits |= varies.lookup(operand);
    return static_cast<Varies>(bits);
  }

  Value laneNumbers() {
    if (oneRow)
      return b.number(Emitter::vectorOf(b.getI32Type()), 0);
    return b.make<arith::ConstantOp>(
        b.getI32VectorAttr(llvm::to_vector(llvm::seq<int>(panelRows))));
  }

  void loadInputs(Varies wanted, Value row, Value col) {
    for (auto [i, input] : llvm::enumerate(inputs))
      if (varies.lookup(elementOfInput(i)) == wanted)
        values.map(elementOfInput(i),
                   b.loadColumn(input, input.rows < results[0].rows ? b.index(0) : row, col));
  }

  void emitOps(ArrayRef<Varies> wanted) {
    for (Operation &op : body.without_terminator()) {
      const Varies kind = variationOf(op);
      if (!llvm::is_contained(wanted, kind))
        continue;
      Operation *copy = b.clone(op, values);
      if ((kind & ByRow) != 0)
        vectorise(copy);
    }
  }

  static void vectorise(Operation *op) {
    Emitter before(op);
    for (OpOperand &operand : op->getOpOperands())
      operand.set(before.splat(operand.get()));
    for (Value result : op->getResults())
      result.setType(Emitter::vectorOf(result.getType()));
  }

  /// Every load comes before any store, so a result may share an input's slot.
  void emitColumn(Value row, Value col) {
    values.map(body.getArgument(1), b.narrow(col));
    loadInputs(ByBoth, row, col);
    emitOps({ByCol, ByBoth});
    for (auto [result, value] : llvm::zip_equal(results, body.getTerminator()->getOperands()))
      b.store(b.splat(values.lookupOrDefault(value)), b.at(result, row, col));
  }

  Emitter b;
  Block &body;
  bool oneRow;
  SmallVector<Matrix, 4> inputs, results;
  DenseMap<Value, Varies> varies;
  IRMapping values;
};

} // namespace

void lower(tile::MapOp op, Scratch &scratch) { MapLowering(op, scratch).run(); }

void lower(tile::AnyOp op, Scratch &scratch) {
  Emitter b(op);
  const Matrix flags = scratch.matrixOf(b, op.getFlags());
  const Type word = b.getI64Type();
  const int64_t words = flags.rows * flags.cols / tile::bytesOf(word);
  auto set = b.fold(words, 1, b.index(0), [&](Value at, ValueRange sofar) {
    return Emitter::Values{b.ori(sofar[0], b.load(word, b.advance(flags.base, word, at)))};
  });
  op.replaceAllUsesWith(b.is(set[0], Emitter::Int::ne, 0));
}

} // namespace lanewise::cpu
