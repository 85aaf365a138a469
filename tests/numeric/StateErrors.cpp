// The combinations that a state update excludes.
#include "tests/numeric/State.h"

#include <algorithm>

namespace lanewise::numeric {
namespace {

class StateErrors : public NumericTest {
protected:
  static std::string simple(const std::string &stateDType) {
    return withAlgorithm(raggedStateSpec(stateDType), "simple");
  }
};

INSTANTIATE_TEST_SUITE_P(, StateErrors, testing::ValuesIn(realDevices()), nameOf);

TEST_P(StateErrors, ASeedWithScales) {
  Case call = stateCase(simple("i16"), 2);
  call.add("rand_seed", DType::I64, {1});
  expectRefused(call, "rand_seed");
}

TEST_P(StateErrors, ASeedThatIsNotOneInt64) {
  Case call = stateCase(simple("f16"), 2);
  call.add("rand_seed", DType::I32, {1});
  expectRefused(call, "rand_seed");
  call.add("rand_seed", DType::I64, {1, 2});
  expectRefused(call, "rand_seed");
}

TEST_P(StateErrors, MissingScales) {
  for (const char *name : {"state_scale", "intermediate_state_scales"}) {
    Case call = stateCase(simple("i16"), 2, {.intermediates = true});
    call.tensors.erase(name);
    expectRefused(call, name);
  }
}

TEST_P(StateErrors, BadKeys) {
  Case call = stateCase(simple("f16"), 2);
  for (auto [keys, cause] : {std::pair{R"(, "philox_rounds": 0)", "philox_rounds"},
                             {R"(, "philox_rounds": -1)", "philox_rounds"},
                             {R"(, "algorithm": "diagonal")", "algorithm"},
                             {R"(, "dt_mod": "dt")", "dt_softplus"}}) {
    call.json = raggedStateSpec("f16", keys);
    expectRefused(call, cause);
  }
}

TEST_P(StateErrors, TmaWithManyTokensOrOnATargetWithout) {
  for (const char *algorithm : {"vertical", "horizontal"}) {
    const bool hasTma = std::ranges::count(algorithmsOf(GetParam()), algorithm) > 0;
    Case call = stateCase(raggedStateSpec("f32", hasTma ? andFourTokens : ""), 2);
    call.json = withAlgorithm(call.json, algorithm);
    expectRefused(call, algorithm);
  }
}

TEST_P(StateErrors, MoreTokensThanCacheSteps) {
  Case call = stateCase(raggedStateSpec("f32", andFourTokens), 2, {.intermediates = true});
  call["intermediate_states_buffer"] = slice(call["intermediate_states_buffer"], 1, 0, 3);
  call.scalars["cache_steps"] = int64_t(3);
  expectRefused(call, "cache_steps");
}

} // namespace
} // namespace lanewise::numeric
