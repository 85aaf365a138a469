// What the tests of the backward pass share.
#pragma once

#include "tests/numeric/Numeric.h"
#include "tools/harness/Random.h"
#include "tools/ops/AttentionBackward/Forward.h"

namespace lanewise::numeric {

inline const std::string andDeterministic = R"(, "deterministic": true)";

inline std::string backwardSpec(const std::string &dtype, int headDim, const std::string &keys) {
  return specOf(dtype, headDim, keys, "attention_backward");
}

/// Members of a spec with a mod, which `key` names, and float32 tensors of these ranks.
inline std::string modOver(const std::string &text, const std::map<std::string, int> &ranks = {},
                           const std::string &key = "score_mod") {
  std::string aux;
  for (const auto &[name, rank] : ranks) {
    aux += (aux.empty() ? "\"" : ", \"") + name + R"(": {"dtype": "f32", "shape": ["?")";
    for (int axis = 1; axis < rank; ++axis)
      aux += R"(, "?")";
    aux += "]}";
  }
  return '"' + key + R"(": ")" + text + R"(", "aux": {)" + aux + "}";
}

class BackwardTest : public NumericTest {
protected:
  static std::string sharp(const std::string &keys) {
    return sharpSpec(keys, "attention_backward");
  }

  /// For a call whose inputs were changed: `out`, `lse` and the outputs' shapes follow them.
  static void refresh(Case &call) {
    harness::runForward(call.spec, call.tensors, call.scalars);
    harness::addOutputs(call.spec, call.tensors);
  }

  /// Refreshes and launches. No row may be left out of the check, or learnt tensors would be.
  void expectGradients(Case &call) {
    refresh(call);
    const reference::CheckReport report = expectMatch(call);
    EXPECT_EQ(report.rowsChecked, report.rows);
  }

  static void addLseGradient(Case &call) {
    harness::fillNormal(call.tensors["d_lse"] = HostTensor(DType::F32, call["lse"].shape), 1,
                        "d_lse");
  }

  void expectRepeatable(const Case &call, int repeats) {
    expectMatch(call);
    const harness::Tensors first = harness::snapshot(call.spec, call.tensors);
    for (int i = 0; i < repeats; ++i) {
      launch(call);
      for (const std::string &name : harness::outputNames(call.spec, call.tensors))
        EXPECT_EQ(call.tensors.at(name).firstDifference(first.at(name)), std::nullopt) << name;
    }
  }
};

#define BACKWARD_SUITE(Name, params)                                                               \
  class Name : public BackwardTest {}; /* NOLINT(bugprone-macro-parentheses) */                    \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(params), numeric::nameOf)

} // namespace lanewise::numeric
