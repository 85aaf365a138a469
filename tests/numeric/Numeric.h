// What every numeric test uses. A test's name ends in its device, or has it before a label:
// `Mods.Alibi/cuda`, `DTypesAndDims.MatchReference/cpu_f16_d64`. The device `cuda_sm80` is the GPU
// with the sm_80 target, and `model_sm90a` and its like are the simulator's. Compiling is most of a
// test's time, so tests share their specs.
#pragma once

#include "runtime/Devices/Device.h"
#include "tests/numeric/Views.h"
#include "tools/harness/Operation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

namespace lanewise::numeric {

using harness::Shape;

constexpr double inf = std::numeric_limits<double>::infinity();
/// The limits of an index tensor's elements.
constexpr double least = -2147483648.0, most = 2147483647;

/// Members of a spec's JSON object. The last three are the calls that a server makes.
inline const std::string causal = R"("causal": true)";
inline const std::string packed = causal + R"(, "layout": "packed")";
inline const std::string paged = causal + R"(, "layout": "bshd", "page_size": 16)";
inline const std::string chunked = packed + R"(, "page_size": 16)";
/// These follow other members.
inline const std::string andE4m3 = R"(, "kv_dtype": "e4m3")";
inline const std::string andHalves = R"(, "rotary": "halves")";
inline const std::string andInterleaved = R"(, "rotary": "interleaved")";
/// Every index changes a result, so a tile that packs heads and queries must tell them apart.
inline const std::string andRowMods = R"j(, "mask_mod": "(kv + 2 * q + h) % 5 != 0",
  "score_mod": "score + gain[h, q] * cos(kv - q_pos + b)",
  "aux": {"gain": {"dtype": "f32", "shape": ["?", "?"]}})j";
/// The layouts of an append.
inline const std::string pagedRows = R"("layout": "bshd", "page_size": 16)";
inline const std::string packedRows = R"("layout": "packed", "page_size": 16)";

/// `keys` is more members of the JSON object.
std::string specOf(const std::string &dtype, int headDim, const std::string &keys = "",
                   const std::string &op = "attention");

/// A packed batch with these lengths.
Shape ragged(int64_t qHeads, int64_t kvHeads, const Dims &qLens, const Dims &kvLens);
/// A batch with `qLen` queries in every row.
Shape decode(int64_t qHeads, int64_t kvHeads, int64_t qLen, const Dims &kvLens);

/// Of three sequences in `total` tokens. In the last, two of them each claim every token.
std::vector<std::vector<double>> wildStarts(double total);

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

struct Random {
  std::string json;
  Shape shape;
};

struct Param {
  std::string device;
  std::string label, spec; ///< Of a suite that runs one test on many specs.
};

class NumericTest : public testing::TestWithParam<Param> {
protected:
  void SetUp() override;
  void TearDown() override;

  static bool onGpu() { return GetParam().device != "cpu"; }
  /// A spec of head dim 64 in the device's most precise dtype, whose tolerance hides least.
  static std::string sharpSpec(const std::string &keys = "", const std::string &op = "attention");

  /// Poisons the outputs and launches.
  void launchUnchecked(const Case &call);
  /// The same, and fails the test if anything beside the outputs was written.
  void launch(const Case &call);
  /// Launches, and fails the test at the first position that differs from the reference.
  reference::CheckReport expectOutputsMatch(const Case &call);
  /// The same, and the reference must find no fault in the inputs.
  reference::CheckReport expectMatch(const std::same_as<Case> auto &call) {
    return expectSound(call);
  }
  /// The same on random inputs. A model takes a shape that it cannot afford with shorter lengths.
  reference::CheckReport expectMatch(const Random &inputs);
  /// With two batch rows and grouped heads, at lengths on both sides of the tile edges.
  void expectMatchAtRaggedShapes(const std::string &json);
  /// Captures a graph and replays it. Then replays it over a poisoned workspace, once `change` has
  /// given the tensors new contents, and compares that result with the reference.
  void expectReplayMatches(const Case &call, const std::function<void()> &change);
  /// Launches. The reference must blame `tensor`, and nothing outside the outputs may be written.
  void expectContained(const Case &call, const std::string &tensor);
  /// For a fault in the contents of `tensor`. The CPU must refuse it; a GPU must contain it.
  void expectCaught(const Case &call, const std::string &tensor);
  /// Compiling or launching must fail with a message that has `cause`, and write nothing.
  void expectRefused(const Case &call, const std::string &cause);

  /// Skips the test on a model, which takes only whole launches.
  Device &realDevice();

  Device *device = nullptr; ///< Null on a model.

private:
  reference::CheckReport expectSound(const Case &call);
  bool hasBudget() const;
  /// Skips the rest of the test once a model would be given more than it can afford.
  void afford(const Case &call);

  double spent = 0;
  std::optional<std::string> savedTarget;
};

/// Fails the test at the first position of the outputs that differs from the reference. `before` is
/// a snapshot from before the launch.
reference::CheckReport expectRight(const Case &call, const harness::Tensors &before);

/// On a model, a suite whose name starts with `Small` runs whole, and in every order of warps
/// unless it is a backward pass whose sums may come in any order. Any other runs in one order, as
/// far as LANEWISE_MODEL_BUDGET allows.
std::vector<Param> allDevices();
/// For tests that are about the runtime, or about sizes that no model can afford.
std::vector<Param> realDevices();
std::string nameOf(const testing::TestParamInfo<Param> &info);

/// Declares a suite whose tests run for each of `params`.
#define NUMERIC_SUITE(Name, params)                                                                \
  class Name : public NumericTest {}; /* NOLINT(bugprone-macro-parentheses) */                     \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(params), numeric::nameOf)

inline void PrintTo(const Param &param, std::ostream *out) { *out << param.device; }

} // namespace lanewise::numeric
