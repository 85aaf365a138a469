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
