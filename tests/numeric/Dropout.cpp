// Dropout in both directions. The reference makes the same choices, whatever the schedule.
#include "tests/numeric/Backward.h"

namespace lanewise::numeric {
namespace {

BACKWARD_SUITE(Dropout, realDevices());
NUMERIC_SUITE(SmallDropout, allDevices());

const std::string dropoutAtLaunch = causal + R"(, "dropout": "p", "scalars": {"p": 0.3})";

TEST_P(SmallDropout, Forward) {
  expectMatch({sharpSpec(dropoutAtLaunch), {1, 2, 1, 70, 140}});
  expectMatch({sharpSpec(dropoutAtLaunch), {2, 4, 1, 3, 140}});
}

TEST_P(Dropout, EveryRateInBothDirections) {
  Case forward(sharpSpec(dropoutAtLaunch), {2, 2, 1, 131, 150}),
      backward(sharp(dropoutAtLaunch), forward.shape);
  addLseGradient(backward);
  for (const double rate : {0.0, 0.5, 0.97, 1.0}) {
    SCOPED_TRACE(rate);
    forward.scalars["p"] = backward.scalars["p"] = rate;
    expectMatch(forward);
    expectGradients(backward);
  }
  expectAll(forward["out"], 0);
  expectAll(backward["d_v"], 0);
}

TEST_P(Dropout, PackedWithSinksAndALearntTable) {
  const std::string keys =
      packed + R"(, "dropout": 0.1, )" + modOver("score + t[q_pos - kv]", {{"t", 1}});
  const Shape shape = ragged(2, 1, {70, 0, 3, 140}, {70, 9, 200, 150});
  Case forward(specOf("bf16", 128, keys), shape), backward(backwardSpec("bf16", 128, keys), shape);
  for (Case *call : {&forward, &backward})
    call->add("sinks", DType::F32, {2, -inf});
  expectMatch(forward);
  expectGradients(backward);
}

TEST_P(Dropout, OneQueryOnManyKeys) {
  expectMatch({sharpSpec(dropoutAtLaunch), decode(8, 2, 1, {3000, 17})});
}

TEST_P(Dropout, AReplayedGraphReadsTheNewSeed) {
  Case call(sharpSpec(dropoutAtLaunch), {1, 2, 1, 70, 140});
  expectReplayMatches(call, [&] {
    call["dropout_seed"].set({0}, -3);
    call["dropout_seed"].set({1}, 0x1p32);
  });
}

} // namespace
} // namespace lanewise::numeric
