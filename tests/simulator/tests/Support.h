#pragma once

#include "tests/simulator/Model.h"
#include "tools/harness/Inputs.h"
#include "tools/ops/Attention/Check.h"
#include "tools/reference/Check.h"

#include <gtest/gtest.h>

namespace lanewise::simulator {

inline bool has(const std::string &text, const std::string &part) {
  return text.find(part) != std::string::npos;
}

/// An attention call with seeded random inputs.
struct Call {
  /// `keys` is more members of the spec's JSON object, each after a comma.
  Call(const std::string &dtype, int headDim, const std::string &keys, const harness::Shape &shape)
      : json(R"({"op": "attention", "dtype": ")" + dtype + R"(", "head_dim": )" +
             std::to_string(headDim) + keys + "}"),
        spec(parseSpec(json, "spec")), tensors(harness::randomInputs(spec, shape, {}, 1)) {
    harness::addOutputs(spec, tensors);
  }

  void expectRightOutputs() const {
    EXPECT_EQ(reference::check({spec, harness::viewsOf(tensors), {}}).mismatches,
              std::vector<std::string>());
  }

  std::string json;
  Spec spec;
  harness::Tensors tensors;
};

} // namespace lanewise::simulator
