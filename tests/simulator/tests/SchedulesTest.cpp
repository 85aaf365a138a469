// Kernels whose schedules are not the default, as a user or `tune` may ask for.

#include "tests/simulator/tests/Support.h"

namespace lanewise::simulator {
namespace {

using Schedule = std::map<std::string, int64_t>;

void expectRight(const Call &call, const Schedule &schedule, const char *target) {
  Model model(target);
  runOnce(compileForModel(call.json, {target, schedule}), model, call.tensors, {});
  call.expectRightOutputs();
}

const char *targetOf(const Schedule &schedule) {
  return schedule.contains("tall") ? "sm_100" : "sm_90a";
}

class Schedules : public testing::TestWithParam<Schedule> {};

INSTANTIATE_TEST_SUITE_P(
    Each, Schedules,
    testing::Values(Schedule{{"loaders", 128}}, Schedule{{"overlap", 0}, {"baton", 0}},
                    Schedule{{"stages", 1}, {"query_stages", 1}, {"aux_stages", 1}},
                    Schedule{{"rows", 128}, {"cols", 176}}, Schedule{{"waves", 4}},
                    Schedule{{"rows", 128}, {"stages", 8}},
                    Schedule{{"tall", 1}, {"rows", 256}, {"cols", 32}}));

// Near the diagonal the two parts of a ramp's bias would cancel, and cost the LSE its last bits.
TEST_P(Schedules, KeepARampWithinItsRounding) {
  const Call call("bf16", 64, R"j(, "causal": true, "score_mod": "score + 0.987 * (kv - q_pos)")j",
                  {1, 1, 1, 200, 530});
  expectRight(call, GetParam(), targetOf(GetParam()));
}

TEST_P(Schedules, ServeDocumentsWithABias) {
  Call call("bf16", 64, R"(, "mask_mod": "doc[q] == doc[kv]", "score_mod": "score + bias[q, kv]",
    "aux": {"doc": {"dtype": "i32", "shape": ["?"]}, "bias": {"dtype": "f16", "shape": ["?", "?*8"]}})",
            {1, 2, 1, 300, 400});
  call.tensors.at("doc").generate([](const auto &at, int64_t) { return at[0] < 260 ? 1 : 2; });
  expectRight(call, GetParam(), targetOf(GetParam()));
}

TEST(TallWarps, ReadAMasksBits) {
  const Call call("bf16", 128, R"(, "mask_mod": "(q * 3 + kv) % 7 != 0 and kv < q + 40")",
                  {1, 1, 1, 150, 200});
  expectRight(call, {{"tall", 1}, {"rows", 128}, {"cols", 32}, {"tile_lists", 1}}, "sm_100");
}

TEST(NoProducer, ModsReadTheirOwnValues) {
  const Call call("bf16", 64,
                  R"j(, "mask_mod": "kv < ends[q] + 200", "score_mod": "score + bias[kv]",
    "aux": {"ends": {"dtype": "i32", "shape": ["?"]}, "bias": {"dtype": "f32", "shape": ["?"]}})j",
                  {1, 2, 1, 300, 400});
  expectRight(call, {{"loaders", 0}, {"stages", 3}, {"tile_lists", 0}}, "sm_80");
}

TEST(Fp8Schedules, ThreeGroupsPassTheBaton) {
  const Call call("bf16", 128, R"(, "causal": true, "q_dtype": "e4m3", "kv_dtype": "e4m3")",
                  {1, 1, 1, 200, 300});
  expectRight(call, {{"rows", 192}}, "sm_90a");
}

} // namespace
} // namespace lanewise::simulator
