// Few queries a row: packed heads, and long rows that are split and merged.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Decode, allDevices());

TEST_P(Decode, OneToSixteenQueries) {
  for (int64_t qLen = 1; qLen <= 16; ++qLen)
    expectMatch({sharpSpec(paged + andRowMods), decode(6, 2, qLen, {150, 9})});
}

TEST_P(Decode, GroupsOfAnySize) {
  for (int64_t group : {1, 3, 5, 7, 8, 71}) {
    const int64_t kvHeads = group == 71 ? 1 : 2;
    for (int64_t qLen : {1, 2, 7, 16})
      expectMatch(
          {sharpSpec(paged + andRowMods), decode(group * kvHeads, kvHeads, qLen, {140, 21})});
    expectMatch({sharpSpec(chunked + andRowMods),
                 ragged(group * kvHeads, kvHeads, {1, 16, 3}, {140, 21, 70})});
  }
}

TEST_P(Decode, LongRowsBesideShortOnes) {
  const Dims lengths = {9001, 3, 0, 2500};
  expectMatch({sharpSpec(paged), decode(4, 1, 1, lengths)});
  expectMatch({sharpSpec(paged + andRowMods), decode(3, 1, 5, lengths)});
  expectMatch({sharpSpec(packed), ragged(4, 1, {2, 1, 1, 16}, lengths)});
}

TEST_P(Decode, LongDenseRows) {
  expectMatch({sharpSpec(causal), {1, 4, 1, 1, 9001}});
  Case call(sharpSpec(causal), decode(6, 2, 3, {5000, 70}));
  expectMatch(call);
  call.tensors.erase("lse");
  call.scalars["partition_size"] = int64_t(256);
  expectMatch(call);
}

TEST_P(Decode, MoreRowsThanCores) {
  Dims lengths;
  for (int64_t b = 0; b < (onGpu() ? 300 : 20); ++b)
    lengths.push_back(b * b * 37 % 700);
  expectMatch({sharpSpec(paged), decode(4, 2, 1, lengths)});
}

TEST_P(Decode, SinksCountOnce) {
  for (const std::string &keys : {causal, paged}) {
    // The sinks weigh about as much as all the keys of the long row.
    Case call(sharpSpec(keys), decode(4, 1, 2, {4000, 1, 0}));
    call.add("sinks", DType::F32, {9, 7.5, -inf, 200});
    for (int64_t partition : {0, 16, 256}) {
      SCOPED_TRACE(partition);
      call.scalars["partition_size"] = partition;
      expectMatch(call);
    }
  }
}

TEST_P(Decode, PartitionsOfAnySize) {
  Case call(sharpSpec(paged), decode(3, 1, 16, {1030, 256, 257, 7}));
  for (int64_t partition : {16, 48, 256, 1 << 29}) {
    SCOPED_TRACE(partition);
    call.scalars["partition_size"] = partition;
    expectMatch(call);
  }
}

TEST_P(Decode, PartitionsThatKeepNoKey) {
  // Head 0 keeps nothing, and the others a few keys in one part each.
  Case call(sharpSpec(paged + R"(, "mask_mod": "kv // 10 == 90 * h - 1")"),
            decode(4, 1, 1, {3000}));
  for (int64_t partition : {0, 256}) {
    call.scalars["partition_size"] = partition;
    expectMatch(call);
    EXPECT_EQ(call["lse"].get({0, 0, 0}), -inf);
  }
}

TEST_P(Decode, FixedPartitionsIgnoreTheBatch) {
  Case all(sharpSpec(paged), decode(4, 2, 2, {1300, 5000, 17, 256, 0}));
  all.scalars["partition_size"] = int64_t(256);
  expectMatch(all);
  Dims crowd(onGpu() ? 200 : 12, 3);
  crowd.back() = 0;
  for (const Dims &rows : {Dims{0}, Dims{2, 0, 1}, crowd}) {
    for (int64_t hint : {0, 5000}) {
      SCOPED_TRACE(testing::Message() << rows.size() << " rows, max_seqlen_kv " << hint);
      Case some = all;
      some.scalars["max_seqlen_kv"] = hint;
      for (const char *name : {"q", "block_table", "kv_lens", "out", "lse"})
        some[name] = gather(all[name], rows);
      if (rows.size() == 1)
        some["block_table"] = slice(some["block_table"], 1, 0, 82);
      launch(some);
      for (const char *name : {"out", "lse"})
        expectEqualBits(some[name], gather(all[name], rows));
    }
  }
}

TEST_P(Decode, FixedPartitionsIgnoreChunksInTheBatch) {
  Case alone(sharpSpec(chunked), ragged(4, 2, {1}, {1300}));
  alone.scalars["partition_size"] = int64_t(256);
  expectMatch(alone);
  for (int64_t other : {1, 150}) {
    SCOPED_TRACE(other);
    Case mixed(alone.json, ragged(4, 2, {1, other}, {1300, 400}));
    mixed.scalars = alone.scalars;
    copy(alone["q"], slice(mixed["q"], 0, 0, 1));
    expectMatch(mixed);
    expectEqualBits(slice(mixed["out"], 0, 0, 1), alone["out"]);
    expectEqualBits(slice(mixed["lse"], 1, 0, 1), alone["lse"]);
  }
}

} // namespace
} // namespace lanewise::numeric
