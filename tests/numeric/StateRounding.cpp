// Stochastic rounding of an f16 state.
#include "tests/numeric/State.h"

#include <cmath>

namespace lanewise::numeric {
namespace {

STATE_SUITE(StateRounding);

const std::string rounded = raggedStateSpec("f16");

Case exactCase(const std::string &json, int64_t batch, int64_t seed) {
  Case call = stateCase(json, batch, {.dtBias = false, .slotPadding = 8, .randSeed = seed});
  makeExact(call);
  return call;
}

TEST_P(StateRounding, BitsAreThoseOfPhilox) {
  for (const std::string &json :
       {rounded, stateSpec("f32", "f16", 64, 128, andSoftplus + R"(, "philox_rounds": 3)")}) {
    Case call = exactCase(spec(json), 2, -0x123456789ABCD);
    // The states range from past the largest f16 to below the least.
    call["x"].generate([](const Dims &, int64_t i) { return std::ldexp(1, int(11 - i % 47)); });
    launch(call);
    expectPhiloxBits(call);
  }
}

TEST_P(StateRounding, HasNoBias) {
  struct Gap {
    double low, width, fraction;
  };
  for (auto [low, width, fraction] : {Gap{1, 0x1p-10, 0.25},
                                      {-3, -0x1p-9, 0.875},
                                      {0x5p-24, 0x1p-24, 0.375},
                                      {0, 0x1p-24, 0.0625},
                                      {-0x3FFp-24, -0x1p-24, 0.5}}) {
    Case call =
        stateCase(spec(rounded), 4,
                  {.dtBias = false, .slotIndices = false, .spareSlots = 0, .randSeed = 2024});
    makeExact(call);
    call["x"].fill(1.0 / 32);
    call["B"].fill(low + width * fraction);
    launch(call);
    const HostTensor values = call["state"].view({call["state"].count()}, {1});
    double ups = 0;
    for (int64_t i = 0; i < values.count(); ++i) {
      const double value = values.get({i});
      ASSERT_TRUE(value == low || value == low + width) << std::hexfloat << value;
      ups += value == low ? 0 : 1;
    }
    const auto draws = double(values.count());
    EXPECT_NEAR(ups / draws, fraction, 4 * std::sqrt(fraction * (1 - fraction) / draws)) << low;
  }
}

TEST_P(StateRounding, KeepsInfinitiesNanAndExactValues) {
  for (double value : {inf, -inf, std::nan(""), 65504.0, 0x1p-24, -0x1p-14, 0.0}) {
    Case call = stateCase(spec(rounded), 1,
                          {.dtBias = false, .slotIndices = false, .spareSlots = 0, .randSeed = 1});
    makeExact(call);
    call["x"].fill(1.0 / 32);
    call["B"].fill(value);
    launch(call);
    const HostTensor expected(DType::F16, call["state"].shape);
    expected.fill(value);
    expectEqualBits(call["state"], expected);
  }
}

TEST_P(StateRounding, DestinationsAndIntermediates) {
  expectMatch(stateCase(
      spec(rounded), 3,
      {.aPerHead = false, .destinations = true, .intermediates = true, .randSeed = 1LL << 40}));
}

TEST_P(StateRounding, AReplayedGraphSeesANewSeed) {
  Case call = exactCase(spec(rounded), 2, 1);
  call["x"].fill(1);
  expectReplayMatches(call, [&] {
    makeExact(call);
    call["rand_seed"].set({0}, 0x1p32 + 2);
  });
  expectPhiloxBits(call);
}

} // namespace
} // namespace lanewise::numeric
