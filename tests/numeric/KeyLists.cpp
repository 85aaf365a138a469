// Attention over lists of keys, or of blocks of keys.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(SmallKeyLists, allDevices());

const std::string ofKeys = R"(, "key_block": 1)";

TEST_P(SmallKeyLists, UnderModsAndSinks) {
  Case call(sharpSpec(causal + ofKeys + andRowMods), {2, 4, 2, 3, 280});
  call.add("sinks", DType::F32, {1, -inf, 0, 3});
  expectMatch(call);
  call["indices"] = slice(call["indices"], 1, 0, 1);
  expectMatch(call);
}

TEST_P(SmallKeyLists, OfBlocksForBlocksOfQueries) {
  expectMatch(
      {sharpSpec(R"("layout": "bshd", "key_block": 24, "query_block": 32)"), {1, 6, 2, 40, 300}});
}

TEST_P(SmallKeyLists, InAPagedWindow) {
  Shape shape = ragged(4, 2, {2, 0, 1, 1}, {200, 9, 0, 130});
  shape.spareTokens = 1;
  Case call(specOf("bf16", 64, chunked + andE4m3 + R"(, "window": [150, 0], "key_block": 8)"),
            shape);
  expectMatch(call);
  call.scalars = {{"partition_size", 16}};
  expectMatch(call);
  call["indices"].set({0, 0, 0}, 20);
  call["block_table"].set({0, 10}, most);
  expectCaught(call, "block_table");
}

TEST_P(SmallKeyLists, LongListsAreCut) {
  expectMatch({sharpSpec(packed + ofKeys), ragged(2, 1, {1}, {2200})});
}

TEST_P(SmallKeyLists, PaddingAndUnlistedKeysAreNeverRead) {
  Case call(sharpSpec(packed + ofKeys), ragged(2, 1, {2}, {40}));
  const std::vector<double> entries = {-1, 5, least, 40, most, 5};
  call["indices"].generate(
      [&](const Dims &at, int64_t) { return at[0] == 0 ? -1 : entries[at[2] % 6]; });
  call.poisonKeys(0, 0, 5);
  call.poisonKeys(0, 6, 40);
  expectMatch(call);
  expectAll(slice(call["out"], 0, 0, 1), 0);
}

TEST_P(SmallKeyLists, WideHeads) {
  expectMatch({specOf("bf16", 512, packed + ofKeys), ragged(2, 1, {2}, {100})});
}

} // namespace
} // namespace lanewise::numeric
