#include "tests/unit/cpu/TileKernel.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace lanewise {
namespace {

using Floats = std::vector<float>;
using std::to_string;

/// Small whole numbers, whose sums of products are exact in any order.
template <class T = float> std::vector<T> numbers(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  std::ranges::generate(values,
                        [&] { return static_cast<T>(static_cast<int>(random() % 41) - 20); });
  return values;
}

std::string shape(int rows, int cols, const std::string &element = "f32") {
  return "tensor<" + to_string(rows) + "x" + to_string(cols) + "x" + element + ">";
}

std::string buffer(int rows, int cols, const std::string &element = "f32") {
  return "!tile.buffer<" + to_string(rows) + ", " + to_string(cols) + ", " + element + ">";
}

/// Gathers the dense matrix at `%NAME` into the second stage of an allocation, `%NAME_buffer`.
std::string gather(const std::string &name, int rows, int cols, int run,
                   const std::string &element = "f32", int bytes = 4) {
  return fill(R"(
    %$NAME_first = tile.alloc {stages = 2 : i32} : $TYPE
    %$NAME_one = arith.constant 1 : i32
    %$NAME_buffer = tile.stage %$NAME_first[%$NAME_one] : $TYPE
    tile.gather %$NAME_buffer {element = $ELEMENT, run = $RUN : i32} : $TYPE {
    ^bb0(%row: i32, %col: i32):
      %p = at %$NAME[%row, %col] $STRIDES
      tile.yield %p, %true : i64, i1
    })",
              {{"NAME", name},
               {"TYPE", buffer(rows, cols, element)},
               {"ELEMENT", element},
               {"RUN", to_string(run)},
               {"STRIDES", to_string(cols * bytes) + " " + to_string(bytes)}});
}

std::string store(const std::string &tile, int rows, int cols, const std::string &to = "%out") {
  return fill(R"(
    tile.store $TILE {element = f32, cols = $COLS : i32} : $TYPE {
    ^bb0(%row: i32):
      %p = at $TO[%row, %zero] $STRIDE 0
      tile.yield %p, %true : i64, i1
    })",
              {{"TILE", tile},
               {"COLS", to_string(cols)},
               {"TYPE", shape(rows, cols)},
               {"TO", to},
               {"STRIDE", to_string(4 * cols)}});
}

using TileOps = EachIsa;
LANEWISE_FOR_EACH_ISA(TileOps);

TEST_P(TileOps, MatmulCoversRaggedRegisterBlocks) {
  for (auto [m, n, k] : {std::array{16, 1, 1}, {80, 23, 7}, {32, 64, 40}, {16, 16, 16}})
    for (const bool transposed : {false, true}) {
      const Floats a = numbers(m * k, 1), b = numbers(k * n, 2);
      const int rows = transposed ? n : k, cols = transposed ? k : n;
      const std::string products = fill(R"(
        %lhs = tile.load %a_buffer : $A -> $LHS
        %once = tile.matmul %a_buffer, %b_buffer $HOW : ($A, $B) -> $C
        %twice = tile.matmul %lhs, %b_buffer, %once $HOW : ($LHS, $B, $C) -> $C)",
                                        {{"A", buffer(m, k)},
                                         {"B", buffer(rows, cols)},
                                         {"C", shape(m, n)},
                                         {"LHS", shape(m, k)},
                                         {"HOW", transposed ? "{transposed}" : ""}});
      Floats got(static_cast<size_t>(m) * n), expected(got.size());
      runTileKernel(gather("a", m, k, k) + gather("b", rows, cols, cols) + products +
                        store("%twice", m, n),
                    a.data(), b.data(), got.data());
      for (int i = 0; i < m * n; ++i)
        for (int j = 0; j < k; ++j)
          expected[i] += 2 * a[i / n * k + j] * b[transposed ? i % n * k + j : j * n + i % n];
      EXPECT_EQ(got, expected) << m << "x" << n << "x" << k << " " << transposed;
    }
}

TEST_P(TileOps, MatmulKeepsProductsThatAreSmallBesideTheAccumulator) {
  const Floats ones(size_t{16} * 8, 1);
  Floats got(16);
  runTileKernel(gather("a", 16, 8, 8) + gather("b", 8, 1, 1) + R"(
    %large = tile.map : () -> tensor<16x1xf32> {
    ^bb0(%row: i32, %col: i32):
      %x = arith.constant 16777216.0 : f32
      tile.yield %x : f32
    }
    %sum = tile.matmul %a_buffer, %b_buffer, %large
        : (!tile.buffer<16, 8, f32>, !tile.buffer<8, 1, f32>, tensor<16x1xf32>) -> tensor<16x1xf32>
    )" + store("%sum", 16, 1),
                ones.data(), ones.data(), got.data());
  EXPECT_EQ(got, Floats(16, 0x1p24F + 8));
}

template <class T> void expectLoads(int run) {
  const std::string element = "i" + to_string(8 * sizeof(T));
  const std::vector<T> a = numbers<T>(32 * 24, 3);
  Floats got(a.size());
  runTileKernel(gather("a", 32, 24, run, element, sizeof(T)) +
                    fill(R"(
    %ints = tile.load %a_buffer : !tile.buffer<32, 24, $T> -> tensor<32x24x$T>
    %floats = tile.map %ints : (tensor<32x24x$T>) -> tensor<32x24xf32> {
    ^bb0(%row: i32, %col: i32, %x: $T):
      %y = arith.sitofp %x : $T to f32
      tile.yield %y : f32
    })",
                         {{"T", element}}) +
                    store("%floats", 32, 24),
                a.data(), nullptr, got.data());
  EXPECT_EQ(got, Floats(a.begin(), a.end())) << element;
}

TEST_P(TileOps, LoadsEveryIntegerWidth) {
  expectLoads<int8_t>(8);
  expectLoads<int16_t>(1);
  expectLoads<int32_t>(2);
  expectLoads<int64_t>(4);
}

TEST_P(TileOps, GatherSkipsAndRepeatsAndStoreLeavesTheRest) {
  // The bf16 bits of 1, 2, 3 and 4, and the same in f16.
  const std::array<uint16_t, 4> source = {0x3f80, 0x4000, 0x4040, 0x4080};
  std::vector<uint16_t> got(16, 7);
  runTileKernel(R"(
    %c1 = arith.constant 1 : i32
    %c2 = arith.constant 2 : i32
    %buffer = tile.alloc {stages = 1 : i32} : !tile.buffer<16, 4, f32>
    tile.gather %buffer {element = bf16, run = 4 : i32} : !tile.buffer<16, 4, f32> {
    ^bb0(%row: i32, %col: i32):
      %read = arith.cmpi slt, %row, %c2 : i32
      %repeat = arith.cmpi eq, %row, %c1 : i32
      %p = at %a[%row, %zero] 6 0
      tile.yield %p, %read, %repeat : i64, i1, i1
    }
    %t = tile.load %buffer : !tile.buffer<16, 4, f32> -> tensor<16x4xf32>
    tile.store %t {element = f16, cols = 3 : i32} : tensor<16x4xf32> {
    ^bb0(%row: i32):
      %write = arith.cmpi sle, %row, %c2 : i32
      %p = at %out[%row, %zero] 8 0
      tile.yield %p, %write : i64, i1
    })",
                source.data(), nullptr, got.data());
  EXPECT_EQ(got, std::vector<uint16_t>({0x3c00, 0x4000, 0x4200, 7, 0x4400, 0x4400, 0x4400, 7, 0, 0,
                                        0, 7, 7, 7, 7, 7}));
}

TEST_P(TileOps, ReducesRows) {
  for (const int cols : {1, 7, 24}) {
    const Floats a = numbers(32 * cols, 4);
    Floats most(32), sum(32);
    runTileKernel(gather("a", 32, cols, cols) +
                      fill(R"(
      %t = tile.load %a_buffer : $BUFFER -> $TILE
      %most = tile.reduce max %t : $TILE -> tensor<32x1xf32>
      %sum = tile.reduce sum %t : $TILE -> tensor<32x1xf32>)",
                           {{"BUFFER", buffer(32, cols)}, {"TILE", shape(32, cols)}}) +
                      store("%most", 32, 1, "%b") + store("%sum", 32, 1),
                  a.data(), most.data(), sum.data());
    auto row = a.begin();
    for (int i = 0; i < 32; ++i, row += cols) {
      EXPECT_EQ(most[i], *std::max_element(row, row + cols));
      EXPECT_EQ(sum[i], std::accumulate(row, row + cols, 0.F));
    }
  }
}

TEST_P(TileOps, AnySeesEveryRow) {
  Floats got(33), expected(33, 1);
  expected.back() = 0;
  runTileKernel(R"(
    %flags = tile.map : () -> tensor<32x1xi1> {
    ^bb0(%row: i32, %col: i32):
      %set = arith.cmpi eq, %row, %block : i32
      tile.yield %set : i1
    }
    %any = tile.any %flags : tensor<32x1xi1>
    %t = tile.map %flags : (tensor<32x1xi1>) -> tensor<32x1xf32> {
    ^bb0(%row: i32, %col: i32, %set: i1):
      %x = arith.uitofp %set : i1 to f32
      tile.yield %x : f32
    }
    tile.store %t {element = f32, cols = 1 : i32} : tensor<32x1xf32> {
    ^bb0(%row: i32):
      %mine = arith.cmpi eq, %block, %row : i32
      %write = arith.andi %any, %mine : i1
      %p = at %out[%block, %zero] 4 0
      tile.yield %p, %write : i64, i1
    })",
                nullptr, nullptr, got.data(), 33);
  EXPECT_EQ(got, expected);
}

} // namespace
} // namespace lanewise
