// The model against a real GPU.

#include "tests/simulator/tests/Support.h"

#include <cmath>
#include <cstring>

namespace lanewise::simulator {
namespace {

/// Requires each element to be within one rounding of the largest in its row, because a small one
/// is a difference of larger terms. Returns the share of elements with equal bits.
double expectClose(const harness::HostTensor &card, const harness::HostTensor &model) {
  const int64_t cols = card.shape.back(), bytes = bytesOf(card.dtype);
  int64_t equal = 0;
  for (int64_t first = 0; first < card.count(); first += cols) {
    auto at = [&](const harness::HostTensor &tensor, int64_t i) {
      return reference::loadReal(tensor.dtype, tensor.data + i * bytes);
    };
    double largest = 0;
    for (int64_t i = first; i < first + cols; ++i)
      largest = std::max(largest, std::abs(at(card, i)));
    const double rounding = std::exp2(std::logb(largest)) * reference::epsilonOf(card.dtype);
    for (int64_t i = first; i < first + cols; ++i) {
      if (!(std::abs(at(card, i) - at(model, i)) <= rounding)) {
        ADD_FAILURE() << "element " << i << " is " << at(card, i) << " on the card, and "
                      << at(model, i) << " on the model";
        return 0;
      }
      equal += int(std::memcmp(card.data + i * bytes, model.data + i * bytes, bytes) == 0);
    }
  }
  return double(equal) / double(card.count());
}

void expectAgreement(Device &card, const std::string &target, const Call &call) {
  SCOPED_TRACE(call.json);
  runOnce(std::make_shared<Artifact>(compile(call.spec, {target})), card, call.tensors, {});
  const harness::HostTensor &out = call.tensors.at("out"), fromCard = out.clone();
  out.poison();
  Model model(target, card.cores());
  runOnce(compileForModel(call.json, {target}), model, call.tensors, {});
  std::printf("%s: %.2f%% of elements have equal bits: %s\n", target.c_str(),
              100 * expectClose(fromCard, out), call.json.c_str());
}

class Card : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, Card, testing::Values("sm_90a", "sm_80"),
                         [](const auto &info) { return "cuda_" + info.param; });

TEST_P(Card, AgreesWithTheModel) {
  Device &card = Device::preferred();
  if (!card.runs(GetParam()))
    GTEST_SKIP() << "there is no GPU that runs " << GetParam();
  const std::string causal = R"(, "causal": true)";
  const std::string bias = R"(, "score_mod": "score + bias[q, kv]",
    "aux": {"bias": {"dtype": "f16", "shape": ["?", "?"]}})";
  for (const Call &call :
       {Call("f16", 64, "", {2, 4, 2, 256, 256}), Call("bf16", 128, causal, {2, 4, 2, 131, 449}),
        Call("f16", 256, causal, {1, 2, 1, 200, 200}), Call("f16", 128, bias, {1, 2, 2, 211, 264}),
        Call("bf16", 128, causal, {2, 8, 2, 1, 2000})})
    expectAgreement(card, GetParam(), call);
}

} // namespace
} // namespace lanewise::simulator
