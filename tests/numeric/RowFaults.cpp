// A mistake in a tensor's contents must not look like success. The CPU refuses the launch. A GPU
// gives NaN in the row at fault, stores nothing for it, and leaves the other rows as they would be.
#include "tests/numeric/Numeric.h"

#include <cmath>

namespace lanewise::numeric {
namespace {

class SmallRowFaults : public NumericTest {
protected:
  /// `spoil` puts a fault that `tensor` is blamed for in row 1 of three, each of `qLen` queries.
  void expectNaNRow(const std::string &keys, int64_t qLen, const std::string &tensor,
                    const std::function<void(Case &)> &spoil) {
    SCOPED_TRACE(keys + ", " + tensor + ", " + std::to_string(qLen) + " queries");
    const Dims lengths = {qLen + 20, 200, qLen};
    const bool isPacked = keys.find("packed") != std::string::npos;
    const Shape shape =
        isPacked ? ragged(2, 1, Dims(3, qLen), lengths) : decode(2, 1, qLen, lengths);
    Case sound(sharpSpec(keys), shape), call(sharpSpec(keys), shape);
    spoil(call);
    expectCaught(call, tensor);
    if (!onGpu())
      return;
    launch(sound);
    const size_t lseAxis = isPacked ? 1 : 0;
    const int64_t size = isPacked ? qLen : 1;
    for (const auto &[name, axis] : {std::pair<const char *, size_t>{"out", 0}, {"lse", lseAxis}}) {
      slice(sound[name], axis, size, 2 * size).fill(std::nan(""));
      expectEqualBits(call[name], sound[name]);
    }
  }

  /// The reference knows which rows an append must leave as they were.
  void expectRowLeft(Case &call, const std::string &tensor) {
    expectCaught(call, tensor);
    call["kv_lens"].generate(
        [&, lengths = gather(call["kv_lens"], {0, 1})](const Dims &at, int64_t) {
          return valueAt(lengths, at) - double(call["k_new"].shape[1]);
        });
    call.add("kv_lens_out", DType::I32, {0, 0});
    expectCaught(call, tensor);
    EXPECT_EQ(call["kv_lens_out"].get({1}), onGpu() ? -1 : 0);
  }
};
INSTANTIATE_TEST_SUITE_P(, SmallRowFaults, testing::ValuesIn(allDevices()), numeric::nameOf);

TEST_P(SmallRowFaults, PageOutsideTheCache) {
  for (int64_t qLen : {1, 40})
    for (auto [column, page] : {std::pair{0, -1.0}, {7, 2e9}, {12, least}})
      expectNaNRow(packedRows, qLen, "block_table",
                   [&](Case &call) { call["block_table"].set({1, column}, page); });
}

TEST_P(SmallRowFaults, PageOfOneKeyInAWindow) {
  expectNaNRow(R"("layout": "bshd", "page_size": 1, "window": [150, 0])", 1, "block_table",
               [](Case &call) { call["block_table"].set({1, 49}, -1); });
}

TEST_P(SmallRowFaults, LengthOutsideTheCache) {
  for (int64_t qLen : {1, 40})
    for (double length : {-1.0, most}) {
      const auto spoil = [&](Case &call) { call["kv_lens"].set({1}, length); };
      expectNaNRow(chunked, qLen, "kv_lens", spoil);
      expectNaNRow(causal, qLen, "kv_lens", spoil);
    }
}

TEST_P(SmallRowFaults, OffsetsPastTheTokens) {
  for (const char *name : {"cu_seqlens_q", "cu_seqlens_kv"}) {
    Case call(sharpSpec(packed), ragged(2, 1, {5, 3}, {9, 30}));
    call[name].set({2}, call[name].get({2}) + 1);
    expectCaught(call, name);
    if (onGpu()) {
      EXPECT_FALSE(std::isnan(call["out"].get({4, 0, 0})));
      EXPECT_TRUE(std::isnan(call["out"].get({5, 0, 0})) && std::isnan(call["lse"].get({0, 7})));
    }
  }
}

const std::string rotated = pagedRows + andHalves;
const Shape twoRows = decode(2, 1, 20, {25, 48});

TEST_P(SmallRowFaults, AppendThatDoesNotFit) {
  for (double past : {1.0, 30.0}) {
    Case call(sharpSpec(rotated, "append"), twoRows);
    call["kv_lens"].set({1}, double(call["block_table"].shape[1] * 16) + past);
    expectRowLeft(call, "kv_lens");
  }
  Case call(sharpSpec(rotated, "append"), twoRows);
  call["kv_lens"].set({1}, 19);
  expectRowLeft(call, "kv_lens");
}

TEST_P(SmallRowFaults, AppendToAPageOutsideTheCache) {
  for (int64_t column : {0, 1, 2}) {
    Case call(sharpSpec(rotated, "append"), twoRows);
    call["block_table"].set({1, column}, -1);
    call.scalars["keys_before"] = int64_t{12};
    if (column == 0) {
      expectMatch(call);
      call.scalars["keys_before"] = int64_t{13};
    }
    expectRowLeft(call, "block_table");
  }
}

// A GPU reads most of a long row's pages as aligned vectors, and those around them one by one.
TEST_P(SmallRowFaults, AppendAfterManyPages) {
  const std::string json = sharpSpec(R"("page_size": 1)", "append");
  for (int64_t first : {1, 2, 3, 4})
    for (int64_t past : {-1, 0, 2, 3, 256, 511, 512, 515, 590}) {
      Case call(json, decode(1, 1, 1, {3, 600}));
      call.scalars["keys_before"] = 599 - first;
      call["block_table"].set({1, first + past}, -1);
      if (past < 0)
        expectMatch(call);
      else
        expectRowLeft(call, "block_table");
    }
}

TEST_P(SmallRowFaults, AppendPastTheRotaryTables) {
  for (bool rotateQ : {false, true}) {
    Shape shape = twoRows;
    shape.rotateQ = rotateQ;
    Case call(sharpSpec(rotated, "append"), shape);
    for (const char *name : {"rotary_cos", "rotary_sin"})
      call[name] = slice(call[name], 0, 0, 47);
    expectRowLeft(call, onGpu() ? "kv_lens" : "rotary_cos");
  }
}

TEST_P(SmallRowFaults, AppendGivesTheNewLengths) {
  Case call(sharpSpec(packedRows + andHalves, "append"), ragged(2, 1, {3, 0, 17}, {3, 9, 40}));
  call.add("kv_lens", DType::I32, {0, 9, 23});
  call.add("kv_lens_out", DType::I32, {0, 0, 0});
  expectMatch(call);
  EXPECT_EQ(call["kv_lens_out"].get({0}), 3);
  EXPECT_EQ(call["kv_lens_out"].get({2}), 40);
}

} // namespace
} // namespace lanewise::numeric
