// What every numeric test uses. A test's name ends in its device, or has it before a label:
// `Mods.Alibi/cuda`, `DTypesAndDims.MatchReference/cpu_f16_d64`.
#pragma once

#include "runtime/Device.h"
#include "tools/harness/Inputs.h"
#include "tools/reference/Check.h"

#include <gtest/gtest.h>

#include <limits>

namespace lanewise::numeric {

using harness::Dims;
using harness::HostTensor;
using harness::Shape;

constexpr double inf = std::numeric_limits<double>::infinity();

/// `keys` is more members of the JSON object: `"causal": true`.
std::string specOf(const std::string &dtype, int headDim, const std::string &keys = "");

/// One call, which a test may change before it runs. It starts with seeded random inputs.
struct Case {
  Case(std::string json, const Shape &shape);

  HostTensor &operator[](const std::string &name) { return tensors.at(name); }

  /// Adds a tensor of one axis.
  void add(const std::string &name, DType dtype, const std::vector<double> &values);
  /// Gives a tensor new strides and an offset, with NaN between its elements, and new contents.
  void restride(const std::string &name, const Dims &strides, int64_t offset = 0);
  /// Fills the keys and values [begin, end) of batch row `b` with NaN.
  void poisonKeys(int64_t b, int64_t begin, int64_t end);

  std::string json;
  Shape shape;
  Spec spec;
  harness::Tensors tensors;
  harness::Scalars scalars;
};

struct Param {
  std::string device;
  std::string label, spec; ///< Of a suite that runs one test on many specs.
};

class NumericTest : public testing::TestWithParam<Param> {
protected:
  void SetUp() override;

  static bool onGpu() { return GetParam().device != "cpu"; }
  /// A spec of head dim 64 in the device's most precise dtype, whose tolerance hides least.
  static std::string sharpSpec(const std::string &keys = "");

  /// Poisons the outputs and launches. Fails the test if anything beside them was written.
  void launch(const Case &call);
  /// Launches, and fails the test at the first position that differs from the reference.
  reference::CheckReport expectOutputsMatch(const Case &call);
  /// The same, and the reference must find no fault in the inputs.
  reference::CheckReport expectMatch(const Case &call);
  /// With two batch rows and grouped heads, at lengths on both sides of the tile edges.
  void expectMatchAtRaggedShapes(const std::string &json);

  Device *device = nullptr;
};

/// Fails the test at the first element that is not exactly `value`.
void expectAll(const HostTensor &tensor, double value);

std::vector<Param> bothDevices();
std::string nameOf(const testing::TestParamInfo<Param> &info);

/// Declares a suite whose tests run for each of `params`.
#define NUMERIC_SUITE(Name, params)                                                                \
  class Name : public NumericTest {}; /* NOLINT(bugprone-macro-parentheses) */                     \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(params), numeric::nameOf)

inline void PrintTo(const Param &param, std::ostream *out) { *out << param.device; }

} // namespace lanewise::numeric
