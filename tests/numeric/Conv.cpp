// The causal convolution in both directions.
#include "tests/numeric/Numeric.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(SmallConv, allDevices());
NUMERIC_SUITE(Conv, allDevices());

constexpr std::array convPasses = {"causal_conv", "causal_conv_backward"};

std::string convSpec(const std::string &op,
                     const std::string &keys = R"("dtype": "bf16", "width": 4, "silu": true)") {
  return R"({"op": ")" + op + R"(", )" + keys + "}";
}

TEST_P(SmallConv, EachWidthAndType) {
  for (const char *op : convPasses) {
    expectMatch({convSpec(op), {2, 16, 1, 70}});
    expectMatch(
        {convSpec(op, R"("dtype": "f16", "weight_dtype": "f32", "width": 3)"), {1, 8, 1, 65}});
    expectMatch({convSpec(op, R"("dtype": "f32", "width": 2, "silu": true)"), {1, 5, 1, 33}});
  }
}

TEST_P(SmallConv, PackedSequencesDoNotMix) {
  for (const char *op : convPasses) {
    expectMatch(
        {convSpec(op), {.batch = 5, .qHeads = 8, .qLens = {1, 65, 0, 2, 31}, .spareTokens = 2}});
    Case call(convSpec(op), {2, 8, 1, 70});
    for (const char *name : {"initial_state", "final_state", "bias", "d_bias"})
      call.tensors.erase(name);
    harness::addTensor(call.tensors, "seq_idx", DType::I32, {2, 70})
        .generate([](const Dims &at, int64_t) {
          const int64_t t = at[1] + at[0];
          return t > 67 ? -1 : 1 + (t > 0) + (t > 30) + (t > 32) + (t > 63);
        });
    expectMatch(call);
  }
}

TEST_P(SmallConv, UpdatesSlotsInPlace) {
  for (const int64_t length : {1, 2, 40}) {
    Case call(convSpec("causal_conv"), {3, 8, 1, length});
    harness::fillNormal(call["initial_state"] = HostTensor(DType::BF16, {4, 8, 5}), 0, "state");
    call["final_state"] = call["initial_state"];
    call.add("state_batch_indices", DType::I32, {3, -1, 0});
    expectMatch(call);
  }
}

TEST_P(Conv, WildStartsStayInside) {
  for (const char *op : convPasses)
    for (const std::vector<double> &starts : wildStarts(50)) {
      Case call(convSpec(op), {.batch = 3, .qHeads = 8, .qLens = {40, 3, 7}});
      call.add("cu_seqlens", DType::I32, starts);
      expectCaught(call, "cu_seqlens");
    }
}

} // namespace
} // namespace lanewise::numeric
