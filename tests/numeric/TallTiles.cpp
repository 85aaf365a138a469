// Calls with enough queries for the tallest tiles, which small calls do not get.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(SmallTallTiles, allDevices());

TEST_P(SmallTallTiles, Dense) {
  const int64_t heads = device && onGpu() ? device->cores() : 3;
  Case call(sharpSpec(causal), {4, heads, 1, 250, 100});
  call.add("kv_lens", DType::I32, {100, 0, 3, 65});
  call.poisonKeys(3, 65, 100);
  expectMatch(call);
}

const Shape longPrompts = ragged(8, 2, {500, 0, 60, 5}, {70, 40, 100, 0});

TEST_P(SmallTallTiles, Packed) { expectMatch({specOf("bf16", 128, packed), longPrompts}); }

TEST_P(SmallTallTiles, WideHeads) {
  expectMatch({specOf("f16", 256, chunked), ragged(16, 4, {150, 9}, {40, 70})});
}

TEST_P(SmallTallTiles, PagesInsideAndOutsideTheCache) {
  Case call(sharpSpec(chunked), longPrompts);
  expectMatch(call);
  call["block_table"].set({2, 1}, -1);
  expectCaught(call, "block_table");
}

} // namespace
} // namespace lanewise::numeric
