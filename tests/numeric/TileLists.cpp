// Masks whose live tiles are listed by a kernel of their own, and mods that are narrowed behind a
// guard.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(TileLists, allDevices());
NUMERIC_SUITE(SmallTileLists, allDevices());
NUMERIC_SUITE(Narrowed, allDevices());

const std::string neighbours = R"("scalars": {"w": 300, "r": 9},
  "mask_mod": "abs(q_pos // w - kv // w) <= 1 and abs(q_pos % w - kv % w) <= r")";
const std::string ofEachHead =
    R"j("mask_mod": "(kv // 100 + h + b) % 4 == 0 and kv % 7 != q % 3")j";
const std::string byDocument =
    R"("mask_mod": "t[b, kv] == t[b, kv_len - 1]", "aux": {"t": {"dtype": "i32", "shape": ["?", "?"]}})";

/// NaN in keys that are loaded reaches the result even at a weight of 0.
#define EXPECT_SKIPPED(call, b, begin, end)                                                        \
  do {                                                                                             \
    const HostTensor before = (call)["out"].clone();                                               \
    (call).poisonKeys(b, begin, end);                                                              \
    launch(call);                                                                                  \
    expectEqualBits((call)["out"], before);                                                        \
  } while (false)

HostTensor planOf(int64_t bytes) { return {DType::U8, {bytes}}; }

TEST_P(SmallTileLists, Dense) {
  Case call(sharpSpec(neighbours), {1, 2, 1, 70, 1000});
  expectMatch(call);
  EXPECT_SKIPPED(call, 0, 0, 512);
}

TEST_P(SmallTileLists, TooSmallForAList) {
  expectMatch({sharpSpec(neighbours), {1, 1, 1, 70, 60}});
}

TEST_P(SmallTileLists, PagedDecodeSkipsByWhatItReads) {
  Case call(sharpSpec(paged + ", " + byDocument), decode(2, 1, 1, {1500, 40}));
  call["t"].generate([](const Dims &at, int64_t) { return at[1] >= 1408; });
  expectMatch(call);
}

TEST_P(TileLists, EveryLayoutAndLength) {
  for (const std::string &mask : {neighbours, ofEachHead}) {
    expectMatch({sharpSpec(mask), {2, 4, 2, 700, 777}});
    expectMatch({sharpSpec(mask), decode(4, 2, 131, {900, 0, 555})});
    expectMatch({sharpSpec(mask), decode(4, 2, 2, {9000, 7, 12345})});
    expectMatch(
        {sharpSpec(packed + ", " + mask), ragged(6, 2, {300, 0, 1, 650}, {700, 5, 900, 650})});
    expectMatch({sharpSpec(chunked + ", " + mask), ragged(4, 2, {70, 1, 300}, {2500, 3000, 300})});
  }
}

TEST_P(TileLists, ADecodeSkipsWhatAPrefillWould) {
  const std::string dense = R"("mask_mod": "t[b, q, kv] == 2",
    "aux": {"t": {"dtype": "u8", "shape": ["?", "?", "?"]}})";
  for (const std::string &mask : {byDocument, dense})
    for (const std::string &layout : {causal, paged, packed}) {
      Case call(sharpSpec(layout + ", " + mask), decode(8, 8, 1, {6000, 300, 5000}));
      call["t"].generate([](const Dims &at, int64_t) { return at.back() >= 4500 ? 2 : 0; });
      expectMatch(call);
      call.scalars["partition_size"] = int64_t(1040);
      expectMatch(call);
      EXPECT_SKIPPED(call, 0, 0, 4224);
    }
}

TEST_P(TileLists, APackedPrefillSkipsByADenseMask) {
  Case call(sharpSpec(R"("layout": "packed", "mask_mod": "t[q, kv]",
    "aux": {"t": {"dtype": "bool", "shape": ["?", "?"]}})"),
            ragged(2, 1, {200, 90}, {900, 700}));
  call["t"].generate([](const Dims &at, int64_t) { return at[1] >= 400 && (at[0] + at[1]) % 3; });
  expectMatch(call);
  EXPECT_SKIPPED(call, 0, 0, 384);
}

// The hint sizes the lists, so most tiles find no room in them.
TEST_P(TileLists, TilesPastAFullListAreRight) {
  Case call(sharpSpec(ofEachHead), {1, 2, 1, 130, 3000});
  call.scalars["max_seqlen_kv"] = int64_t(600);
  expectMatch(call);
}

TEST_P(TileLists, PagesBehindAWindowStayUnread) {
  Case call(sharpSpec(paged + R"(, "window": [100, 0], "mask_mod": "kv % 3 != 0")"),
            decode(2, 1, 1, {900}));
  call.scalars["partition_size"] = int64_t(512);
  expectMatch(call);
}

TEST_P(TileLists, APlanServesLaterLaunches) {
  Case call(sharpSpec(neighbours), {2, 2, 1, 600, 1500});
  const HostTensor plan = call.tensors["mask_plan_out"] = planOf(1 << 20);
  expectOutputsMatch(call);
  call.tensors.erase("mask_plan_out");
  call.tensors["mask_plan"] = plan;
  expectMatch(call);
  EXPECT_SKIPPED(call, 1, 0, 512);
}

TEST_P(TileLists, AnotherLaunchsPlanIsPassedOver) {
  Case call(sharpSpec(neighbours), {1, 2, 1, 600, 700});
  const HostTensor plan = call.tensors["mask_plan_out"] = planOf(1 << 20);
  expectOutputsMatch(call);
  call.tensors.erase("mask_plan_out");
  call.scalars["w"] = int64_t(64);
  for (const HostTensor &wrong : {plan, planOf(1 << 20), planOf(16)}) {
    call.tensors["mask_plan"] = wrong;
    expectMatch(call);
  }
  call.tensors["mask_plan_out"] = planOf(1 << 20);
  expectRefused(call, "must not be given with mask_plan");
}

// Those past the first three break the guard, and take the variant that assumes nothing.
TEST_P(Narrowed, ScalarsOfEverySize) {
  const std::string json = sharpSpec(R"j("scalars": {"w": 1, "n": 0},
    "mask_mod": "((kv - n) // w * w + q) % 5 != 1",
    "score_mod": "score + ((q * n - kv) // w - kv % w) % 7 / 4")j");
  constexpr int64_t one = 1;
  for (const auto &[w, n] :
       std::vector<std::pair<int64_t, int64_t>>{{7, 100},
                                                {1, -3},
                                                {100003, 4099},
                                                {0, 5},
                                                {-9, 40},
                                                {13, one << 40},
                                                {one << 35, 1},
                                                {3, std::numeric_limits<int64_t>::min()},
                                                {11, 20000000}}) {
    Case call(json, {1, 2, 1, 70, 150});
    call.scalars = {{"w", w}, {"n", n}};
    expectMatch(call);
  }
}

TEST_P(Narrowed, DivisionIsExactUpToTheLimit) {
  const std::string json = sharpSpec(R"j("scalars": {"w": 1, "n": 0},
    "score_mod": "score + ((kv + n) // w % 3 + (q - n) % w % 5) / 2")j");
  for (const int64_t w : {3, 641, 65537, 536870879, 1073741823}) {
    Case call(json, {1, 1, 1, 70, 150});
    call.scalars = {{"w", w}, {"n", std::max<int64_t>((1073741823 - 2000) / w * w - 75, 1)}};
    expectMatch(call);
  }
}

TEST_P(Narrowed, TermsOfEachLevel) {
  const std::string json = sharpSpec(R"j("scalars": {"w": 20},
    "score_mod": "score + t[h, abs(q // w - kv // w), abs(q % w - kv % w)] + sin(kv / 9) - log(1 + abs(q - kv)) / 4",
    "aux": {"t": {"dtype": "f32", "shape": ["?", "?", "?"]}})j");
  expectMatch({json, {1, 2, 1, 150, 210}});
  expectMatch({json, decode(2, 1, 3, {210, 77})});
}

TEST_P(Narrowed, AFactorOfAnySign) {
  const std::string json =
      sharpSpec(causal + R"j(, "scalars": {"cap": 1.0}, "score_mod": "cap * tanh(score / 3)")j");
  for (const double cap : {30.0, -2.0, 0.0, 1e-30}) {
    Case call(json, {1, 2, 1, 70, 150});
    call.scalars["cap"] = cap;
    expectMatch(call);
  }
}

} // namespace
} // namespace lanewise::numeric
