// Scans in both directions, against the recurrence taken a token at a time.
#include "tests/numeric/Numeric.h"
#include "tools/harness/Batch.h"

#include <cmath>

namespace lanewise::numeric {
namespace {

const std::string gatedDelta = R"("decay": "head", "update": "delta")";
const std::string kda = R"("decay": "channel", "update": "delta")";
const std::string gla = R"("decay": "channel", "update": "plain")";
const std::string retNet = R"("decay": "head", "update": "plain")";
const std::string andNorms = R"(, "qk_l2norm": true)";
const std::string mamba2 = retNet + R"j(, "scale": 1, "state_v_first": true, "g_dtype": "bf16",
  "gate_mod": "-exp(A[h] - 2) * softplus(g + bias[h])", "step_mod": "softplus(beta + bias[h])",
  "output_mod": "(y + D[h, d] * v) * silu(z)", "aux": {"A": {"dtype": "f32", "shape": ["?"]},
  "bias": {"dtype": "bf16", "shape": ["?"]}, "D": {"dtype": "f32", "shape": ["?", "?"]}})j";
const std::string andEveryName = R"j(, "gate_mod": "-softplus(g + shift[h, d]) * rate / (2 + b)",
  "step_mod": "2 * sigmoid(beta * table[t % 5])", "output_mod": "tanh(y) + table[(t + d) % 3] * b",
  "scalars": {"rate": 0.25}, "aux": {"shift": {"dtype": "f32", "shape": ["?", "?"]},
  "table": {"dtype": "f32", "shape": ["?"]}})j";

Shape tokens(int64_t batch, int64_t heads, int64_t groups, int64_t length) {
  return {batch, heads, groups, length};
}

Shape sequences(int64_t heads, const Dims &lengths) {
  return {.batch = std::ssize(lengths), .qHeads = heads, .qLens = lengths, .spareTokens = 3};
}

class ScanTest : public NumericTest {
protected:
  static std::string dtype() { return onGpu() ? "bf16" : "f32"; }

  void expectBothPasses(int headDim, const std::string &keys, const Shape &shape,
                        const std::function<void(Case &)> &change = nullptr,
                        const std::string &type = dtype()) {
    for (const char *op : {"scan", "scan_backward"}) {
      Case call(specOf(type, headDim, keys, op), shape);
      if (change)
        change(call);
      expectMatch(call);
    }
  }
};

class SmallScan : public ScanTest {};
class Scan : public ScanTest {};
INSTANTIATE_TEST_SUITE_P(, SmallScan, testing::ValuesIn(allDevices()), nameOf);
INSTANTIATE_TEST_SUITE_P(, Scan, testing::ValuesIn(allDevices()), nameOf);

TEST_P(SmallScan, GatedDeltaNet) {
  expectBothPasses(32, gatedDelta + andNorms, tokens(1, 2, 1, 70));
}
TEST_P(SmallScan, Mamba2) {
  expectBothPasses(16, mamba2 + R"(, "v_head_dim": 24)", tokens(1, 1, 1, 70));
}

TEST_P(SmallScan, Kda) { expectBothPasses(24, kda, tokens(1, 1, 1, 67)); }

TEST_P(SmallScan, Steps) {
  expectMatch(
      {specOf(dtype(), 40, kda + andNorms + andEveryName, "scan"), sequences(2, {1, 0, 3})});
  expectMatch(
      {specOf(dtype(), 16, mamba2 + R"(, "state_dtype": "bf16")", "scan"), tokens(2, 2, 1, 1)});
}

TEST_P(Scan, EachLayer) {
  for (const std::string &keys :
       {gatedDelta, gatedDelta + andNorms, kda + andNorms, gla, retNet,
        mamba2 + R"(, "v_head_dim": 64)", std::string(R"("decay": "none", "update": "delta")")})
    expectBothPasses(128, keys, tokens(2, 2, keys == gatedDelta ? 2 : 1, 150));
}

TEST_P(Scan, Float16) {
  for (const std::string &keys : {gatedDelta + andNorms, kda})
    expectBothPasses(64, keys, tokens(1, 2, 2, 200), nullptr, "f16");
}

TEST_P(Scan, OddAndWideHeads) {
  const bool narrow = GetParam().device == "model_gfx942"; // It has the least shared memory.
  expectBothPasses(narrow ? 56 : 72, kda + R"(, "v_head_dim": 96)", tokens(1, 2, 1, 100));
  expectBothPasses(narrow ? 128 : 256, gatedDelta + R"(, "v_head_dim": 8)", tokens(1, 1, 1, 100));
  expectBothPasses(8, retNet + R"(, "v_head_dim": 512)", tokens(1, 1, 1, 100));
}

TEST_P(Scan, ModsSeeEveryName) {
  for (const std::string &keys : {gatedDelta, kda})
    expectBothPasses(64, keys + andNorms + andEveryName, sequences(2, {70, 130}));
}

TEST_P(Scan, PackedSequencesAroundAChunk) {
  for (const std::string &keys : {gatedDelta, kda, mamba2})
    expectBothPasses(64, keys, sequences(2, {1, 63, 0, 64, 65}));
}

TEST_P(Scan, WithoutTheOptionalTensors) {
  expectBothPasses(64, gatedDelta, tokens(2, 1, 1, 65), [](Case &call) {
    std::erase_if(call.tensors, [](const auto &entry) {
      return entry.first.ends_with("_state") || entry.first.ends_with("beta");
    });
  });
}

TEST_P(Scan, GatesAtTheirLimits) {
  for (const std::string &keys : {gatedDelta, kda, gla}) {
    for (const double log : {0.0, -80.0})
      expectBothPasses(64, keys, tokens(1, 1, 1, 140), [&](Case &call) { call["g"].fill(log); });
    expectBothPasses(64, keys, tokens(1, 1, 1, 140),
                     [](Case &call) { call["g"].set({0, 77, 0}, -inf); });
  }
}

// Each side of where a pivot stops serving 64 tokens, and 16.
TEST_P(Scan, ChannelGatesOfEachSteepness) {
  for (const double log : {-1.25, -1.35, -5.1, -5.3})
    expectBothPasses(64, kda, tokens(1, 1, 1, 100), [&](Case &call) {
      call["g"].generate([&](const Dims &at, int64_t) { return at[3] % 2 == 0 ? log : -0.01; });
    });
}

TEST_P(Scan, OneKeyRepeated) {
  for (const std::string &keys : {gatedDelta, kda})
    expectBothPasses(64, keys, tokens(1, 1, 1, 4096), [](Case &call) {
      call["k"].generate([](const Dims &at, int64_t) { return at[3] % 3 == 0 ? -0.125 : 0.125; });
      call["beta"].fill(1);
      call["g"].fill(0);
    });
}

// A GPU cuts these into segments. Slow gates let each one's start matter.
TEST_P(Scan, OneLongSequence) {
  const auto slowly = [](Case &call) { call["g"].fill(-0x1p-10); };
  for (const std::string &keys : {gatedDelta, kda, gla, retNet})
    expectBothPasses(64, keys, sequences(1, {3000, 70}), slowly);
}

void addSlots(Case &call, const char *name, const Dims &shape, const Dims &slots) {
  harness::addTensor(call.tensors, name, DType::I32, shape)
      .generate([&](const Dims &, int64_t place) { return double(slots[place]); });
}

/// Its states are one tensor of so many slots.
Case inPlace(const std::string &json, const Shape &shape, int64_t slots) {
  Case call(json, shape);
  Shape larger = tokens(slots, shape.qHeads, shape.kvHeads, 1);
  call["final_state"] = call["initial_state"] = Case(json, larger)["initial_state"];
  return call;
}

TEST_P(Scan, SlotsInPlace) {
  for (const int64_t length : {1, 2500}) {
    Case call = inPlace(specOf(dtype(), 64, gatedDelta, "scan"), tokens(4, 1, 1, length), 6);
    addSlots(call, "state_batch_indices", {4}, {5, -1, 0, 99});
    expectMatch(call);
    addSlots(call, "dst_state_batch_indices", {4}, {5, 2, -1, 3});
    expectMatch(call);
  }
}

TEST_P(Scan, SpeculativeTokens) {
  Case call = inPlace(specOf(dtype(), 64, gatedDelta, "scan"), sequences(2, {3, 1, 0}), 9);
  for (const char *name : {"state_batch_indices", "dst_state_batch_indices"})
    addSlots(call, name, {3, 3}, {8, 1, 2, 3, 4, 5, 6, 7, 0});
  addSlots(call, "num_accepted_tokens", {3}, {2, 0, 1});
  expectMatch(call);
  call["num_accepted_tokens"].set({0}, 4);
  expectCaught(call, "num_accepted_tokens");
}

TEST_P(Scan, WildStartsStayInside) {
  for (const char *op : {"scan", "scan_backward"})
    for (const std::vector<double> &starts : wildStarts(203)) {
      Case call(specOf(dtype(), 64, gatedDelta, op), sequences(1, {100, 30, 70}));
      call.add("cu_seqlens", DType::I32, starts);
      expectCaught(call, "cu_seqlens");
    }
}

TEST_P(Scan, WrongShapesAreNamed) {
  Case call(specOf(dtype(), 64, gatedDelta, "scan"), tokens(2, 4, 2, 20));
  for (const char *name : {"k", "g", "beta", "initial_state"}) {
    Case wrong = call;
    --wrong[name].shape[1];
    expectRefused(wrong, std::string("tensor '") + name + "'");
  }
  call.add("cu_seqlens", DType::I32, {0, 20});
  expectRefused(call, "one batch row");
}

} // namespace
} // namespace lanewise::numeric
