// What the tests of the state update share.
#pragma once

#include "tests/numeric/Numeric.h"
#include "tests/support/StateInputs.h"
#include "tools/ops/StateUpdate/Inputs.h"

namespace lanewise::numeric {

using harness::StateShape;

/// Members of a spec's JSON object, which follow others.
inline const std::string andFourTokens = R"(, "tokens": 4)";
inline const std::string andSoftplus = R"(, "dt_softplus": true)";
/// Every index changes a result. The aux tensors are read along the lanes and across them.
inline const std::string andStateMods = R"j(,
  "dt_mod": "clamp(softplus(dt), 0.01, limit[h]) * (1 + (b + 2 * t + d) % 3)",
  "gate_mod": "y * gain[h, d] + silu(z) * shift + (b - 2 * t)",
  "aux": {"limit": {"dtype": "f32", "shape": [4]}, "gain": {"dtype": "bf16", "shape": ["?", "?"]}},
  "scalars": {"shift": 0.5})j";

std::string stateSpec(const std::string &dtype, const std::string &stateDType, int dim, int dstate,
                      const std::string &keys = andSoftplus);
/// Of float32 inputs, whose tolerance hides least, at sizes that fill no tile.
std::string raggedStateSpec(const std::string &stateDType, const std::string &keys = "");
std::string withAlgorithm(const std::string &json, const std::string &algorithm);

/// The algorithms that a test's device has for one token, `simple` first.
std::vector<std::string> algorithmsOf(const Param &param);
/// Each device with each algorithm for one token. `Param::spec` is the algorithm.
std::vector<Param> allAlgorithms();

Case stateCase(const std::string &json, int64_t batch, const StateShape &state = {});
/// A call with `andStateMods`.
Case moddedCase(const std::string &json, int64_t batch, const StateShape &state = {});

/// The call after `fuseProjection`, and after `padRow`.
inline Case fused(Case call) {
  harness::fuseProjection(call.tensors);
  return call;
}
inline Case padded(Case call, int64_t row) {
  harness::padRow(call.tensors, row);
  return call;
}

/// Gives a call with softplus and no `dt_bias` a zero state and δ = 32, so its new state is exactly
/// 32 * x * B wherever x is a power of two.
void makeExact(Case &call);
/// Of such a call with one token and one group, after its launch: `state` must hold the bits that
/// the reference's Philox gives. `firstOffset` is that of its first element in the state launched.
void expectPhiloxBits(const Case &call, int64_t firstOffset = 0);

/// Declares a suite whose tests run once for each algorithm, which `spec` adds to a JSON object.
#define STATE_SUITE(Name)                                                                          \
  class Name : public NumericTest { /* NOLINT(bugprone-macro-parentheses) */                       \
  protected:                                                                                       \
    static std::string spec(const std::string &json) {                                             \
      return withAlgorithm(json, GetParam().spec);                                                 \
    }                                                                                              \
  };                                                                                               \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(allAlgorithms()), numeric::nameOf)

} // namespace lanewise::numeric
