#include "tests/tile/TileTest.h"

#include <cmath>

namespace lanewise {
namespace {

using tile::Along, tile::Axis, tile::Layout, tile::Reduction;

/// Combines the elements of `x` at which `counts` holds.
double combined(Reduction kind, const Elements &x, tile::Coord shape,
                const std::function<bool(int, int)> &counts) {
  double total = kind == Reduction::Max ? -INFINITY : 0;
  for (int row = 0; row < shape.row; ++row)
    for (int col = 0; col < shape.col; ++col)
      if (counts(row, col))
        total = kind == Reduction::Max ? std::max(total, x(row, col)) : total + x(row, col);
  return total;
}

class Reductions : public TileTest {
protected:
  /// Runs `build` on a tile of `x` in each of several layouts over four warps.
  void inEachLayout(const std::function<void(KernelBuilder &, const Val &, tile::Coord)> &build) {
    const int lanes = gpu().lanes;
    const std::map<std::string, Layout> layouts = {
        {"accumulator", gpu().accumulator(64, 48)},
        {"transposed", gpu().accumulator(64, 16).transposed()},
        {"warps both ways", gpu().accumulator(32, 16).beside(2, 16)},
        {"copies", gpu().accumulator(32, 16).beside(2, 0)},
        {"a row a thread", {{{4 * lanes, Axis::Row, 1}}, {{3, Axis::Col, 1}}}},
        {"values between warps",
         {{{lanes / 2, Axis::Row, 1}, {4, Axis::Col, 1}, {2, Axis::Col, 12}},
          {{3, Axis::Col, 4}}}}};
    for (const auto &[name, layout] : layouts) {
      SCOPED_TRACE(name);
      run(threadsOf(4), 1,
          [&](KernelBuilder &k) { build(k, input(k, typeOf(k, layout), x), layout.shape()); });
    }
  }

  const Elements x = scattered(1, 1000);
};

TILE_SUITE(Reductions);

TEST_P(Reductions, AlongRowsColumnsAndDiagonals) {
  inEachLayout([&](KernelBuilder &k, const Val &tile, tile::Coord shape) {
    for (const Reduction kind : {Reduction::Max, Reduction::Sum}) {
      expectTile(k, "rows", k.reduce(kind, tile, Along::Rows), [=, this](int row, int) {
        return combined(kind, x, shape, [&](int r, int) { return r == row; });
      });
      expectTile(k, "columns", k.reduce(kind, tile, Along::Cols), [=, this](int, int col) {
        return combined(kind, x, shape, [&](int, int c) { return c == col; });
      });
      expectTile(k, "diagonals", k.reduce(kind, tile, Along::Diagonals), [=, this](int at, int) {
        return combined(kind, x, shape, [&](int r, int c) { return c - r + shape.row - 1 == at; });
      });
    }
  });
}

TEST_P(Reductions, FinishLaterAndBroadcastBack) {
  inEachLayout([&](KernelBuilder &k, const Val &tile, tile::Coord shape) {
    const Val parts =
        k.reduce(Reduction::Sum, tile, k.perThread(tile.type(), Along::Cols), Along::Cols);
    const Val sums = target->accumulator ? k.reduce(Reduction::Sum, parts, Along::Cols) : parts;
    const Val peaks = k.reduce(Reduction::Max, tile, Along::Rows);
    const Val mixed = k.map({tile, sums, peaks}, [](const Vals &v) { return v[0] + v[1] - v[2]; });
    expectTile(k, "mixed", mixed, [=, this](int row, int col) {
      double sum = 0, peak = -INFINITY;
      for (int r = 0; r < shape.row; ++r)
        sum += x(r, col);
      for (int c = 0; c < shape.col; ++c)
        peak = std::max(peak, x(row, c));
      return x(row, col) + sum - peak;
    });
    expectTile(k, "total", k.reduce(Reduction::Sum, sums, Along::Rows), [=, this](int, int) {
      return combined(Reduction::Sum, x, shape, [](int, int) { return true; });
    });
  });
}

TEST_P(Reductions, Scans) {
  inEachLayout([&](KernelBuilder &k, const Val &tile, tile::Coord shape) {
    for (const Along along : {Along::Rows, Along::Cols})
      for (const bool reverse : {false, true}) {
        // Each kind runs along both axes and in both directions.
        const Reduction kind = reverse == (along == Along::Rows) ? Reduction::Max : Reduction::Sum;
        const int step = reverse ? 1 : -1;
        const tile::Coord by = along == Along::Rows ? tile::Coord{0, step} : tile::Coord{step, 0};
        expectTile(k, stringifyEnum(along).str() + (reverse ? " in reverse" : ""),
                   k.scan(kind, tile, along, reverse), [=, this](int row, int col) {
                     double total = x(row, col);
                     for (tile::Coord at = tile::Coord{row, col} + by;
                          at.row >= 0 && at.row < shape.row && at.col >= 0 && at.col < shape.col;
                          at = at + by)
                       total = kind == Reduction::Max ? std::max(total, x(at.row, at.col))
                                                      : total + x(at.row, at.col);
                     return total;
                   });
      }
  });
}

} // namespace
} // namespace lanewise
