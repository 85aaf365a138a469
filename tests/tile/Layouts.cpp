#include "templates/Kit/Ir/Ring.h"
#include "tests/tile/TileTest.h"

namespace lanewise {
namespace {

using tile::Axis, tile::Layout;

/// No two elements of 64x32 are equal, and all are exact in f16.
double numbered(int row, int col) { return row * 32 + col; }
double turned(int row, int col) { return numbered(col, row); }

Val as(KernelBuilder &k, const Val &tile, mlir::Type element) {
  return k.map({tile}, [&](const Vals &x) { return x[0].to(element); });
}
Val floats(KernelBuilder &k, const Val &tile) { return as(k, tile, k.getF32Type()); }

class Layouts : public TileTest {
protected:
  /// Takes what `make` gives for a tile of `numbered` by each way between layouts, and back.
  void tour(const std::function<Val(KernelBuilder &, const Val &)> &make,
            const Elements &expected) {
    const int down = gpu().lanes / 4;
    const tile::Mode lanes{down, Axis::Row, 1}, warps{4, Axis::Row, 16},
        rest{16 / down, Axis::Row, down};
    const Layout pairs{{{4, Axis::Col, 2}, lanes, warps},
                       {{2, Axis::Col, 1}, rest, {4, Axis::Col, 8}}};
    const Layout renamed{pairs.threads, {{4, Axis::Col, 8}, rest, {2, Axis::Col, 1}}};
    const Layout fours{{{4, Axis::Col, 4}, lanes, warps},
                       {{4, Axis::Col, 1}, rest, {2, Axis::Col, 16}}};
    const Layout copies = gpu().accumulator(32, 64).beside(2, 0).transposed();
    const Layout quarters = gpu().accumulator(32, 32).beside(2, 32).transposed();
    run(threadsOf(4), 1, [&](KernelBuilder &k) {
      Val tile = make(k, input(k, typeOf(k, pairs), numbered));
      for (int step = 0;
           const Layout &next : {fours, pairs, renamed, fours, copies, pairs, quarters}) {
        tile = k.convertLayout(tile, typeOf(k, next));
        expectTile(k, "step " + std::to_string(step++), floats(k, tile), expected);
      }
    });
  }
};

TILE_SUITE(Layouts);

TEST_P(Layouts, ConvertFloats) {
  tour([](KernelBuilder &, const Val &tile) { return tile; }, numbered);
}

TEST_P(Layouts, ConvertHalves) {
  tour([&](KernelBuilder &k, const Val &tile) { return k.convert(tile, operandType(k)); },
       numbered);
}

TEST_P(Layouts, ConvertWideIntegers) {
  tour(
      [](KernelBuilder &k, const Val &tile) {
        return k.map({tile}, [](const Vals &x) { return x[0].i64() * 0x100100000; });
      },
      [](int row, int col) { return numbered(row, col) * 0x100100000; });
}

TEST_P(Layouts, ConvertFlags) {
  tour(
      [](KernelBuilder &k, const Val &tile) {
        return k.map({tile}, [](const Vals &x) { return x[0].i32() % 7 < 3; });
      },
      [](int row, int col) { return static_cast<int>(numbered(row, col)) % 7 < 3; });
}

TEST_P(Layouts, Transpose) {
  run(threadsOf(4), 1, [&](KernelBuilder &k) {
    const Val tile = input(k, k.tileType(64, 32), numbered);
    expectTile(k, "as it lies", k.transpose(tile), turned);
    const mlir::Type square = k.tileType(64, 64);
    const Val halves = k.convert(input(k, square, scattered(1)), operandType(k));
    expectTile(k, "converted", floats(k, k.convertLayout(k.transpose(halves), square)),
               [](int row, int col) { return scattered(1)(col, row); });
    const Val row = k.transpose(k.reduce(tile::Reduction::Max, tile, tile::Along::Rows));
    const Val spread = k.convertLayout(row, k.perCol(square));
    expectTile(k, "a row", spread, [](int, int col) { return numbered(col, 31); });
    expectTile(k, "a column", k.transpose(spread), [](int at, int) { return numbered(at, 31); });
  });
}

TEST_P(Layouts, HalvesChangeFormInControlFlow) {
  run(threadsOf(4), 1, [&](KernelBuilder &k) {
    Var tile = k.convert(input(k, k.tileType(64, 32), scattered(1)), operandType(k));
    auto plus = [&](int more) {
      return k.map({tile}, [&](const Vals &x) { return x[0].f32() + more; });
    };
    k.forRange(k.i32(0), 3, 1, [&](Val i) {
      k.when(
          i == 1, [&] { tile = as(k, plus(10), operandType(k)); },
          [&] { tile = k.convert(plus(1), operandType(k)); });
    });
    expectTile(k, "sum", floats(k, tile),
               [](int row, int col) { return scattered(1)(row, col) + 12; });
  });
}

TEST_P(Layouts, PutAndLoad) {
  run(threadsOf(4), 1, [&](KernelBuilder &k) {
    const Val tile = input(k, k.tileType(64, 32), numbered);
    const mlir::Type wide = typeOf(k, gpu().accumulator(32, 32).beside(2, 32));
    const Val singles = k.alloc(1, 32, 64, k.getF32Type());
    const Val halves = k.alloc(1, 32, 64, operandType(k));
    const Val column = k.alloc(1, 64, 1, k.getF32Type());
    k.put(k.transpose(tile), singles);
    k.put(k.transpose(k.convert(tile, operandType(k))), halves);
    k.put(k.reduce(tile::Reduction::Max, tile, tile::Along::Rows), column);
    k.sync();
    expectTile(k, "singles", k.load(singles, wide), turned);
    expectTile(k, "halves", floats(k, k.load(halves, wide)), turned);
    expectTile(k, "column", k.loadPerCol(column, wide),
               [](int, int col) { return numbered(col, 31); });
  });
}

TEST_P(Layouts, OneRolePutsAndAnotherLoads) {
  constexpr int turns = 5;
  const int threads = threadsOf(4);
  runOrRefuse(target->roles, "tile.pipeline", 2 * threads, 1, [&](KernelBuilder &k) {
    Ring ring(k, k.getType<tile::PipelineType>(2, threads, threads, 0, false));
    const Val buffers = k.alloc(2, 32, 64, k.getF32Type());
    auto write = [&] {
      Var tile = input(k, k.tileType(64, 32), numbered);
      k.forRange(k.i32(0), turns, 1, [&](Val) {
        ring.acquire();
        k.put(k.transpose(tile), ring.stageOf(buffers));
        ring.commit();
        ring.advance();
        tile = k.map({tile}, [](const Vals &x) { return x[0] * 2; });
      });
    };
    auto read = [&] {
      Var sum = k.fill(typeOf(k, gpu().accumulator(32, 32).beside(2, 32)), 0);
      k.forRange(k.i32(0), turns, 1, [&](Val) {
        ring.take(/*forMatmul=*/false);
        const Val next = k.load(ring.stageOf(buffers), sum.type());
        ring.release();
        ring.advance();
        sum = k.map({sum, next}, [](const Vals &x) { return x[0] + x[1]; });
      });
      expectTile(k, "sum", k.scan(tile::Reduction::Max, sum, tile::Along::Cols),
                 [](int row, int col) { return turned(row, col) * ((1 << turns) - 1); });
    };
    k.roles({{threads, 0, write}, {threads, 0, read}});
  });
}

} // namespace
} // namespace lanewise
