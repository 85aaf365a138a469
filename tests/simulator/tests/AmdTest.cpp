// The model's gfx942 instructions against AMD's descriptions, in kernels that no compiler made.

#include "tests/simulator/Amd/Amd.h"
#include "tests/simulator/Scheduler.h"
#include "tests/simulator/tests/Support.h"

#include <array>

namespace lanewise::simulator {
namespace {

/// A thread's words in global memory.
using Words = std::array<uint32_t, 8>;

/// Each thread loads its words as %w#0 to %w#3 and %c#0 to %c#3 (as f32), and runs `body`. It has
/// its number in %t and its words' address in %mine. Returns the model's error, or nothing.
std::string run(const std::string &body, std::vector<Words> &threads, unsigned seed = 0) {
  const std::string text = R"("func.func"() ({
    ^bb0(%words: i64):
    %t = "amd.thread_id"() : () -> i32
    %lds = "amd.shared_base"() : () -> i32
    %wide = "arith.extui"(%t) : (i32) -> i64
    %16 = "arith.constant"() <{value = 16 : i64}> : () -> i64
    %32 = "arith.constant"() <{value = 32 : i64}> : () -> i64
    %offset = "arith.muli"(%wide, %32) : (i64, i64) -> i64
    %mine = "arith.addi"(%words, %offset) : (i64, i64) -> i64
    %rest = "arith.addi"(%mine, %16) : (i64, i64) -> i64
    %w:4 = "amd.load"(%mine) : (i64) -> (i32, i32, i32, i32)
    %c:4 = "amd.load"(%rest) : (i64) -> (f32, f32, f32, f32)
    )" + body + R"(
    "func.return"() : () -> ()
    }) : () -> ())";
  auto *data = reinterpret_cast<std::byte *>(threads.data());
  GlobalMemory memory;
  memory.declare("words", {DType::U8, {int64_t(threads.size() * sizeof(Words))}, {1}, data}, true);
  const Grid grid{memory, 1, int(threads.size()), 512, false, {reinterpret_cast<Bits>(data)}};
  try {
    runGrid(Program(text, amd::instructionSet()), grid, 1, seed);
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

/// Runs `body` in the threads whose last word is not 0.
std::string masked(const std::string &body) {
  return R"(%zero = "arith.constant"() <{value = 0 : i32}> : () -> i32
    %on = "arith.cmpi"(%w#3, %zero) <{predicate = 1 : i64}> : (i32, i32) -> i1
    "scf.if"(%on) ({
    )" + body +
         R"(
    "scf.yield"() : () -> ()
    }, {
    }) : (i1) -> ()
    )";
}

std::string mfma(const std::string &element) {
  return R"(%d:4 = "amd.mfma"(%w#0, %w#1, %w#2, %w#3, %c#0, %c#1, %c#2, %c#3) <{element = )" +
         element + R"(, operandSegmentSizes = array<i32: 2, 2, 4>}> : () -> (f32, f32, f32, f32)
    "amd.store"(%mine, %d#0, %d#1, %d#2, %d#3) : (i64, f32, f32, f32, f32) -> ())";
}

/// Item `item` of lane `lane` is element [row][col]. A and B have two items in each register.
struct Entry {
  int lane, item, row, col;
};

// Entries of the tables that AMD's matrix instruction calculator prints for
// `-a cdna3 -i v_mfma_f32_16x16x16_f16 --matrix-layout`, chosen so that they form products.
struct Product {
  Entry a, b, d;
};
constexpr std::array<Product, 8> published = {{{{0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 0}},
                                               {{1, 1, 1, 1}, {5, 1, 1, 5}, {5, 1, 1, 5}},
                                               {{5, 2, 5, 2}, {1, 2, 2, 1}, {17, 1, 5, 1}},
                                               {{15, 3, 15, 3}, {15, 3, 3, 15}, {63, 3, 15, 15}},
                                               {{16, 2, 0, 6}, {17, 2, 6, 1}, {1, 0, 0, 1}},
                                               {{42, 1, 10, 9}, {37, 1, 9, 5}, {37, 2, 10, 5}},
                                               {{50, 0, 2, 12}, {63, 0, 12, 15}, {15, 2, 2, 15}},
                                               {{60, 3, 12, 15}, {50, 3, 15, 2}, {50, 0, 12, 2}}}};

TEST(Gfx942, MfmaHasThePublishedLayout) {
  for (const std::string element : {"f16", "bf16"})
    for (const Product &left : published)
      for (const Product &right : published) {
        const Entry &a = left.a, &b = right.b;
        const Type::Kind kind = parseType(element).kind;
        std::vector<Words> wave(64);
        wave[a.lane][a.item / 2] = fromReal(kind, 3) << a.item % 2 * 16;
        wave[b.lane][2 + b.item / 2] = fromReal(kind, -5) << b.item % 2 * 16;
        for (int i = 0; i < 256; ++i)
          wave[i / 4][4 + i % 4] = bitsOf(float(i));
        ASSERT_EQ(run(mfma(element), wave), "");
        // No two products have the same depth, so A of one and B of another give nothing.
        const int hit = a.col == b.row ? left.d.lane * 4 + left.d.item : -1;
        for (int i = 0; i < 256; ++i)
          ASSERT_EQ(toFloat(wave[i / 4][i % 4]), i == hit ? i - 15 : i)
              << element << " A[" << a.row << "][" << a.col << "] B[" << b.row << "][" << b.col
              << "]";
      }
}

TEST(Gfx942, MfmaAndBarrierTakeTheWholeWave) {
  for (const std::string &body : {mfma("f16"), std::string(R"("amd.barrier"() : () -> ())")}) {
    std::vector<Words> wave(64);
    wave[40][3] = 1;
    EXPECT_PRED2(has, run(masked(body), wave), "divergent: only 1 of 64 lanes");
  }
}

TEST(Gfx942, PermuteWrapsAndReadsZeroFromAMaskedLane) {
  std::vector<Words> wave(64);
  for (uint32_t lane = 0; lane < 64; ++lane)
    wave[lane] = {100 + lane, lane + 33, 0, uint32_t{lane != 35}};
  ASSERT_EQ(run(masked(R"(%v = "amd.shuffle"(%w#0, %w#1) : (i32, i32) -> i32
    "amd.store"(%mine, %v) : (i64, i32) -> ())"),
                wave),
            "");
  EXPECT_EQ(wave[0][0], 133);
  EXPECT_EQ(wave[2][0], 0);
  EXPECT_EQ(wave[35][0], 135);
  EXPECT_EQ(wave[63][0], 132);
}

TEST(Gfx942, BallotHasABitForEachActiveLane) {
  std::vector<Words> wave(64);
  wave[1][3] = wave[63][3] = 1;
  ASSERT_EQ(run(masked(R"(%yes = "arith.constant"() <{value = true}> : () -> i1
    %v = "amd.ballot"(%yes) : (i1) -> i64
    "amd.store"(%mine, %v) : (i64, i64) -> ())"),
                wave),
            "");
  EXPECT_EQ(wave[1], (Words{2, 0x80000000, 0, 1}));
}

/// Word 0 is where a thread writes its number in the LDS, and word 1 where it reads.
class Gfx942Lds : public testing::TestWithParam<unsigned> {
protected:
  Gfx942Lds() {
    for (uint32_t t = 0; t < threads.size(); ++t)
      threads[t] = {4 * t, 4 * (127 - t)};
  }

  std::string faultOf(const std::string &body) { return run(body, threads, GetParam()); }

  const std::string write = R"(%to = "arith.addi"(%lds, %w#0) : (i32, i32) -> i32
    "amd.store"(%to, %t) : (i32, i32) -> ()
    )",
                    read = R"(%from = "arith.addi"(%lds, %w#1) : (i32, i32) -> i32
    %v = "amd.load"(%from) : (i32) -> i32
    "amd.store"(%mine, %v) : (i64, i32) -> ()
    )",
                    barrier = "\"amd.barrier\"() : () -> ()\n";
  std::vector<Words> threads{128};
};

INSTANTIATE_TEST_SUITE_P(EachOrder, Gfx942Lds, testing::Values(0, 1, 2));

TEST_P(Gfx942Lds, BarriersOrderWaves) {
  ASSERT_EQ(faultOf(write + barrier + read + barrier + write), "");
  for (uint32_t t = 0; t < threads.size(); ++t)
    EXPECT_EQ(threads[t][0], 127 - t);
}

TEST_P(Gfx942Lds, BarrierDoesNotWaitForAWaveThatHasEnded) {
  for (int t = 0; t < 64; ++t)
    threads[t][3] = 1;
  EXPECT_EQ(faultOf(masked(barrier + barrier)), "");
}

TEST_P(Gfx942Lds, NoBarrierBeforeARead) {
  EXPECT_PRED2(has, faultOf(write + read), "missing barrier");
}

TEST_P(Gfx942Lds, NoBarrierBeforeAWrite) {
  EXPECT_PRED2(has, faultOf(write + barrier + read + write), "missing barrier");
}

TEST_P(Gfx942Lds, TwoWavesWriteOneWord) {
  threads[64][0] = 0;
  EXPECT_PRED2(has, faultOf(write), "missing barrier: writes shared byte 0");
}

TEST_P(Gfx942Lds, ReadOutOfBounds) {
  threads[70][1] = 512;
  EXPECT_PRED2(has, faultOf(read), "out of bounds: reads shared byte 512 of 512");
}

TEST_P(Gfx942Lds, WriteOutOfBounds) {
  threads[70][0] = 512;
  EXPECT_PRED2(has, faultOf(write), "out of bounds: writes shared byte 512 of 512");
}

} // namespace
} // namespace lanewise::simulator
