#include "tests/tile/TileTest.h"

namespace lanewise {
namespace {

Elements turned(const Elements &x) {
  return [=](int row, int col) { return x(col, row); };
}

/// It is worked out at once, so that products of products are cheap.
Elements product(const Elements &lhs, const Elements &rhs, int rows, int cols, int depth) {
  std::vector<double> sums(rows * cols);
  for (int row = 0; row < rows; ++row)
    for (int at = 0; at < depth; ++at) {
      const double left = lhs(row, at);
      for (int col = 0; col < cols; ++col)
        sums[row * cols + col] += left * rhs(at, col);
    }
  return [=](int row, int col) { return sums[row * cols + col]; };
}

class Matmuls : public TileTest {
protected:
  /// Multiplies two buffers, each as it is and transposed.
  Build everyWay(int rows, int cols, int depth, bool swapped = false) {
    return [=, this](KernelBuilder &k) {
      k.swapsOperands = swapped;
      const Elements a = scattered(1), b = scattered(2), ab = product(a, b, rows, cols, depth);
      const std::array<Factor, 2> lhs = {inputBuffer(k, rows, depth, a),
                                         transposed(inputBuffer(k, depth, rows, turned(a)))};
      const std::array<Factor, 2> rhs = {inputBuffer(k, depth, cols, b),
                                         transposed(inputBuffer(k, cols, depth, turned(b)))};
      for (const Factor &left : lhs)
        for (const Factor &right : rhs)
          expectTile(k, std::string(left.transposed ? "At" : "A") + (right.transposed ? "Bt" : "B"),
                     k.wait(k.matmul(left, right)), ab);
    };
  }

  bool dividesColumns() const { return target->name != "gfx942"; }
};

TILE_SUITE(Matmuls);

TEST_P(Matmuls, EitherOperandTransposed) { run(threadsOf(8), 1, everyWay(128, 80, 48)); }

TEST_P(Matmuls, GroupsDivideRowsAndColumns) {
  runOrRefuse(dividesColumns(), "tile.matmul", threadsOf(16), 1, everyWay(128, 128, 32));
}

TEST_P(Matmuls, GroupsDivideAPanel) {
  runOrRefuse(dividesColumns(), "tile.matmul", threadsOf(8), 1, everyWay(64, 64, 96));
}

TEST_P(Matmuls, FewRows) {
  const bool swapped = target->swappedAccumulator != nullptr;
  run(threadsOf(swapped ? 4 : 1), 1, everyWay(16, 128, 32, swapped));
}

TEST_P(Matmuls, LoadedLeftOperand) {
  run(threadsOf(4), 1, [&](KernelBuilder &k) {
    const Val lhs = k.load(inputBuffer(k, 64, 48, scattered(1)));
    expectTile(k, "product", k.wait(k.matmul(lhs, inputBuffer(k, 48, 32, scattered(2)))),
               product(scattered(1), scattered(2), 64, 32, 48));
  });
}

/// Scores are rounded to e4m3, in which these are exact, and meet values that were transposed.
TEST_P(Matmuls, ProductsInFp8) {
  if (!target->fp8Matmul)
    GTEST_SKIP() << target->name << " has no FP8 matmul";
  const int rows = 64, keys = 160, depth = 160, width = 80;
  const Elements query = [](int row, int col) {
    return col == row * 37 % depth ? row % 3 - 1.5 : 0;
  };
  const Elements key = scattered(2, 5), value = scattered(3, 2);
  const Elements s = product(query, turned(key), rows, keys, depth);
  run(threadsOf(4), 1, [&](KernelBuilder &k) {
    const mlir::Type e4m3 = k.getType<mlir::Float8E4M3FNType>();
    const auto buffer = [&](int height, int cols, const Elements &elements) {
      const std::string name = output("input", {height, cols}, DType::F8E4M3, nullptr, elements);
      const Val filled = k.alloc(1, height, cols, e4m3);
      k.gather(filled, e4m3, 16,
               [&](Val row, Val col) { return Access{address(k, name, row, col), k.flag(true)}; });
      return filled;
    };
    const Val qs = buffer(rows, depth, query), ks = buffer(keys, depth, key);
    const Val scores = k.wait(k.matmulTransposed(qs, ks)), values = k.alloc(1, width, keys, e4m3);
    expectTile(k, "scores", scores, s);
    k.make<tile::TransposeCopyOp>(buffer(keys, width, value), values);
    k.sync();
    expectTile(k, "sums", k.wait(k.matmulTransposed(k.convert(scores, e4m3), values)),
               product(s, value, rows, width, keys));
  });
}

/// Scores by keys feed one product as they are, and others transposed or as the right operand.
TEST_P(Matmuls, ProductsOfABackwardPass) {
  const int keys = dividesColumns() ? 128 : 64, queries = 64, dim = 64;
  const Elements key = scattered(1, 2), query = scattered(2, 2);
  const Elements s = product(key, turned(query), keys, queries, dim);
  const Elements dQuery = product(turned(s), key, queries, dim, keys);
  run(threadsOf(keys / 16), 1, [&](KernelBuilder &k) {
    const Val ks = inputBuffer(k, keys, dim, key), qs = inputBuffer(k, queries, dim, query);
    const Val scores = k.convert(k.wait(k.matmul(ks, transposed(qs))), operandType(k));
    expectTile(k, "dK", k.wait(k.matmul(scores, qs)), product(s, query, keys, dim, queries));
    expectTile(k, "dQ from a tile", k.wait(k.matmul(transposed(scores), ks)), dQuery);
    const Val shared = k.alloc(1, keys, queries, operandType(k));
    k.put(scores, shared);
    k.sync();
    expectTile(k, "dQ from a buffer", k.wait(k.matmul(transposed(shared), ks)), dQuery);
    expectTile(k, "its transpose", k.wait(k.matmul(transposed(ks), shared)), turned(dQuery));
  });
}

} // namespace
} // namespace lanewise
