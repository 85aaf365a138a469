// A matmul whose panel is mostly padding, as in a decode. Vectors run along the rows of the right
// operand, which is read once from where it lies.
#include "compiler/Target/Cpu/Lowering.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace lanewise::cpu {
namespace {

constexpr int64_t lanes = 8, lineFloats = 16;

class FewRows {
public:
  FewRows(Emitter &b, tile::MatmulOp op, Scratch &scratch)
      : b(b), lhs(scratch.matrixOf(b, op.getLhs())), result(scratch.matrixOf(b, op.getResult())),
        addresses(scratch.rowsOf(b, op.getRhs())),
        line(scratch.staging(b, std::max(lhs.cols, result.cols), result.element)),
        vector(Emitter::vectorOf(result.element, lanes)) {
    // The next tile most likely lies as far past this one as this one is long.
    ahead = b.muli(b.subi(addressOf(b.index(1)), addressOf(b.index(0))), b.index(addresses.cols));
  }

  /// Adds one row of `lhs` times the transpose of the right operand.
  void addDots(Value row) {
    b.loop(lhs.cols, 1, [&](Value col) { b.store(element(lhs, row, col), inLine(col)); });
    b.loop(result.cols, lanes, [&](Value col) {
      Emitter::Values starts;
      for (int64_t i = 0; i < lanes; ++i) {
        starts.push_back(addressOf(b.addi(col, b.index(i))));
        prefetch(starts.back(), b.index(0), lhs.cols);
      }
      Emitter::Values sums =
          b.fold(lhs.cols, lanes, zeros(lanes), [&](Value depth, ValueRange sofar) {
            const Value left = b.load(vector, inLine(depth));
            Emitter::Values next;
            for (auto [start, sum] : llvm::zip_equal(starts, sofar))
              next.push_back(b.mulAdd(left, vectorAt(start, depth), sum));
            return next;
          });
      b.store(sumEach(sums), b.at(line, b.index(1), col));
    });
    addLine(row);
  }

  /// Adds one row of `lhs` times the right operand.
  void addRows(Value row) {
    b.pieces(result.cols, 8 * lanes, [&](Value col, int64_t cols) {
      const auto sums =
          b.fold(lhs.cols, 1, zeros(cols / lanes), [&](Value depth, ValueRange sofar) {
            const Value start = addressOf(depth), weight = b.splat(element(lhs, row, depth), lanes);
            prefetch(start, col, cols);
            Emitter::Values next;
            for (auto [i, sum] : llvm::enumerate(sofar))
              next.push_back(
                  b.mulAdd(weight, vectorAt(start, b.addi(col, b.index(i * lanes))), sum));
            return next;
          });
      for (auto [i, sum] : llvm::enumerate(sums))
        b.store(sum, b.at(line, b.index(1), b.addi(col, b.index(i * lanes))));
    });
    addLine(row);
  }

private:
  Emitter::Values zeros(int64_t count) { return Emitter::Values(count, b.number(vector, 0)); }
  Value inLine(Value col) { return b.at(line, b.index(0), col); }
  Value element(const Matrix &matrix, Value row, Value col) {
    return b.load(matrix.element, b.at(matrix, row, col));
  }
  Value addressOf(Value row) { return element(addresses, b.index(0), row); }
  Value vectorAt(Value start, Value col) {
    return b.load(vector, b.advance(b.pointerTo(start), result.element, col));
  }

  void prefetch(Value start, Value col, int64_t cols) {
    const Value first = b.addi(b.addi(start, ahead), b.muli(col, 4));
    for (int64_t at = 0; at < cols; at += lineFloats)
      LLVM::Prefetch::create(b, b.pointerTo(b.addi(first, b.index(4 * at))), /*rw=*/0, /*hint=*/2,
                             /*cache=*/1);
  }

  /// Lane i is the sum of vector i's lanes.
  Value sumEach(Emitter::Values vectors) {
    for (int bit = 1; bit < lanes; bit *= 2) {
      Emitter::Values joined;
      for (size_t i = 0; i < vectors.size(); i += 2) {
        const auto half = [&](int flip) {
          return b.shuffle(vectors[i], vectors[i + 1], lanes, [&](int lane) {
            return (lane ^ flip) + ((lane & bit) != 0 ? static_cast<int>(lanes) : 0);
          });
        };
        joined.push_back(b.addf(half(0), half(bit)));
      }
      vectors = joined;
    }
    return vectors[0];
  }

  void addLine(Value row) {
    b.loop(result.cols, 1, [&](Value col) {
      b.store(b.addf(element(result, row, col), element(line, b.index(1), col)),
              b.at(result, row, col));
    });
  }

  Emitter &b;
  Matrix lhs, result, addresses;
  Matrix line; ///< Its first row is one of `lhs`, and its second one of the product.
  Type vector;
  Value ahead;
};

} // namespace

void multiplyFewRows(Emitter &b, tile::MatmulOp op, Scratch &scratch, Value count) {
  FewRows product(b, op, scratch);
  b.loop(fewRows, 1, [&](Value row) {
    b.branch(b.is(b.narrow(row), Emitter::Int::slt, count),
             [&] { op.getTransposed() ? product.addDots(row) : product.addRows(row); });
  });
}

} // namespace lanewise::cpu
