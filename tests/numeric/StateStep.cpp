// The state update of one token, by each algorithm.
#include "tests/numeric/State.h"

#include "tests/support/ExactState.h"
#include "tools/harness/Launch.h"
#include "tools/harness/Random.h"

#include <cmath>

namespace lanewise::numeric {
namespace {

STATE_SUITE(StateStep);

const std::string sharp = raggedStateSpec("f32");

TEST_P(StateStep, EachArgumentAlone) {
  const StateShape bare{.z = false, .d = false, .dtBias = false, .slotIndices = false};
  expectMatch(stateCase(spec(sharp), 3, bare));
  for (bool StateShape::*given :
       {&StateShape::z, &StateShape::d, &StateShape::dtBias, &StateShape::slotIndices,
        &StateShape::destinations, &StateShape::packed, &StateShape::intermediates}) {
    StateShape shape = bare;
    shape.*given = true;
    expectMatch(stateCase(spec(sharp), 3, shape));
  }
}

TEST_P(StateStep, AllArgumentsWithEachStateAndIndexType) {
  for (const char *stateDType : {"f32", "bf16", "f16", "i16"})
    for (DType indexDType : {DType::I32, DType::I64})
      expectMatch(padded(fused(stateCase(spec(raggedStateSpec(stateDType)), 4,
                                         {.groups = 2,
                                          .indexDType = indexDType,
                                          .destinations = true,
                                          .slotPadding = 24,
                                          .lengths = {1, 1, 0, 1},
                                          .spareTokens = 2,
                                          .accepted = true,
                                          .intermediates = true})),
                         1));
}

TEST_P(StateStep, PerHeadAndFullForms) {
  for (bool dtPerHead : {false, true})
    for (bool aPerHead : {false, true})
      expectMatch(stateCase(
          spec(sharp), 2, {.heads = 6, .groups = 3, .dtPerHead = dtPerHead, .aPerHead = aPerHead}));
}

TEST_P(StateStep, OneWeightInFull) {
  for (const char *name : {"dt", "dt_bias", "D"}) {
    Case call = stateCase(spec(sharp), 2);
    call.restride(name, harness::denseStrides(call[name].shape));
    expectMatch(call);
  }
  for (const Dims &strides : {Dims{50, 1, 0}, {24, 0, 1}}) {
    Case call = stateCase(spec(sharp), 2);
    call.restride("A", strides);
    call["A"].generate([](const Dims &, int64_t place) { return -0.1 * double(1 + place % 37); });
    expectMatch(call);
  }
}

TEST_P(StateStep, LeftOutAxes) {
  using Change = void (*)(harness::Tensors &);
  for (const char *stateDType : {"f32", "i16"}) {
    for (Change change : {Change(), &harness::addOptionalAxes, &harness::dropSingleHeads}) {
      for (int64_t heads : {1, 3}) {
        Case call =
            stateCase(spec(raggedStateSpec(stateDType)), 2, {.heads = heads, .aPerHead = false});
        if (change)
          change(call.tensors);
        expectMatch(call);
      }
    }
  }
}

TEST_P(StateStep, StridedViews) {
  Case call = stateCase(spec(raggedStateSpec("i16")), 3,
                        {.groups = 2, .dtPerHead = false, .aPerHead = false});
  for (const char *name : {"x", "dt", "A", "B", "out", "state_scale"})
    call[name] = rearranged(call[name], {2, 0, 1}, 1);
  for (const char *name : {"z", "C"})
    call[name] = rearranged(call[name], {1, 0, 2}, 3);
  for (const char *name : {"D", "dt_bias"})
    call[name] = rearranged(call[name], {1, 0}, 1);
  call["state"] = rearranged(call["state"], {1, 0, 2, 3}, 8);
  const HostTensor slots = call["state_batch_indices"];
  call.restride("state_batch_indices", {3}, 1);
  copy(slots, call["state_batch_indices"]);
  expectMatch(call);
}

struct Sizes {
  const char *dtype, *stateDType;
  int dim, dstate;
  std::string keys;
};

TEST_P(StateStep, SizesAndTypes) {
  for (const Sizes &sizes :
       {Sizes{"f16", "f16", 1, 16, ""},
        {"bf16", "bf16", 64, 128, andSoftplus + R"(, "weight_dtype": "f32")"},
        {"f16", "i16", 130, 64, andSoftplus + R"(, "weight_dtype": "bf16", "a_dtype": "f16")"},
        {"bf16", "f32", 130, 256, andSoftplus + R"(, "a_dtype": "bf16")"}}) {
    const std::string json =
        spec(stateSpec(sizes.dtype, sizes.stateDType, sizes.dim, sizes.dstate, sizes.keys));
    expectMatch(fused(stateCase(json, 2, {.heads = 2})));
    expectMatch(stateCase(json, 1, {.heads = 1, .dtPerHead = false, .aPerHead = false}));
  }
}

TEST_P(StateStep, IndicesToSpare) {
  Case call = stateCase(spec(sharp), 3, {.intermediates = true});
  call["state"].fill(1);
  call.add("state_batch_indices", DType::I32, {3, 2, 0, 1, 4});
  call.add("dst_state_batch_indices", DType::I32, {3, 2, 0, 4});
  call.add("intermediate_state_indices", DType::I32, {1, 0, 4, 2, 99});
  expectMatch(call);
}

TEST_P(StateStep, NoRowsAndMoreRowsThanCores) {
  for (int64_t batch : {0, onGpu() ? 150 : 9})
    expectMatch(stateCase(spec(sharp), batch));
}

// Only where a GPU's memory is busy, and each block goes round its ring many times, can a copy
// overtake the reads of the stage that it refills.
TEST_P(StateStep, ABatchThatKeepsTheMemoryBusy) {
  const bool onCard = GetParam().device.starts_with("cuda");
  for (const char *stateDType : {"f32", "bf16"})
    expectMatch(stateCase(spec(stateSpec("bf16", stateDType, 64, 128)), onCard ? 64 : 2,
                          {.heads = onCard ? 64 : 2, .groups = onCard ? 8 : 1, .spareSlots = 0}));
}

TEST_P(StateStep, SoftplusAtItsExtremes) {
  const std::vector<double> steps = {-60, -30, -17, -10, -1, 0, 19.5, 20, 20.5, 100};
  Case call = stateCase(spec(sharp), 1, {.dtPerHead = false, .d = false, .dtBias = false});
  call["state"].fill(0);
  call["dt"].generate([&](const Dims &, int64_t place) { return steps[place % steps.size()]; });
  expectMatch(call);
}

TEST_P(StateStep, Mods) {
  const std::string json = spec(stateSpec("f32", "f32", 50, 24, andStateMods));
  expectMatch(moddedCase(json, 3));
  Case call = moddedCase(json, 3, {.dtPerHead = false, .aPerHead = false, .z = false});
  expectMatch(call);
  call = padded(moddedCase(json, 2), 0);
  call.scalars["shift"] = -3.0;
  expectMatch(call);
}

TEST_P(StateStep, Int16OfZerosHasScaleOne) {
  Case call = stateCase(spec(raggedStateSpec("i16")), 2, {.slotIndices = false, .spareSlots = 0});
  call["state"].fill(0);
  call["x"].fill(0);
  launch(call);
  expectAll(call["state"], 0);
  expectAll(call["state_scale"], 1);
}

TEST_P(StateStep, UntouchedSlotsKeepTheirBits) {
  for (const char *stateDType : {"bf16", "i16"}) {
    Case call = stateCase(spec(raggedStateSpec(stateDType)), 3);
    call["state"].generate([](const Dims &, int64_t place) { return double(place % 201 - 100); });
    if (call.tensors.contains("state_scale"))
      call["state_scale"].fill(0.01);
    call.add("state_batch_indices", DType::I32, {3, 2, 0});
    call.add("dst_state_batch_indices", DType::I32, {1, 4, 2});
    call.scalars["pad_slot_id"] = int64_t(2);
    const HostTensor before = call["state"].clone();
    expectMatch(call);
    expectEqualBits(gather(call["state"], {0, 2, 3, 4}), gather(before, {0, 2, 3, 4}));
  }
}

TEST_P(StateStep, DisabledUpdateWritesAllButTheState) {
  for (const char *stateDType : {"f32", "i16"}) {
    Case call = stateCase(spec(raggedStateSpec(stateDType)), 3, {.intermediates = true});
    call.scalars["disable_state_update"] = int64_t(1);
    const HostTensor before = call["state"].clone();
    expectMatch(call);
    EXPECT_EQ(call["state"].firstDifference(before), std::nullopt);
  }
}

TEST_P(StateStep, WildIndices) {
  for (DType indexDType : {DType::I32, DType::I64}) {
    for (const char *name :
         {"state_batch_indices", "dst_state_batch_indices", "intermediate_state_indices"}) {
      Case call =
          stateCase(spec(raggedStateSpec("i16")), 5,
                    {.indexDType = indexDType, .destinations = true, .intermediates = true});
      // Past the buffer there is no padding.
      const bool ofSlots = name != std::string("intermediate_state_indices");
      // Cut to 32 bits, the wide values would be slots 0 and 1.
      const bool wide = indexDType == DType::I64;
      call[name].set({0}, ofSlots ? double(call["state"].shape[0]) : -1);
      call[name].set({1}, -2);
      call[name].set({3}, wide ? -0x1p63 : -0x1p31);
      if (ofSlots)
        call[name].set({4}, wide ? 0x1p32 + 1 : 0x1p31 - 1);
      EXPECT_GT(expectMatch(call).rowsChecked, 0) << name;
    }
  }
}

/// The root of the summed squares of errors, over that of the exact values.
class RelativeError {
public:
  void add(double value, double exact) {
    errors += (value - exact) * (value - exact);
    values += exact * exact;
  }
  double get() const { return std::sqrt(errors / values); }

private:
  double errors = 0, values = 0;
};

TEST_P(StateStep, AThousandStepsInARow) {
  // The state forgets over about this many steps. Its roundings add up as a random walk does, and
  // the exponential's errors, which may all have one sign, add up in full.
  constexpr double memory = 80;
  for (auto [stateDType, epsilon] : {std::pair{"f32", 0x1p-23}, {"i16", 0x1p-14}}) {
    Case call = stateCase(spec(raggedStateSpec(stateDType)), 1,
                          {.heads = 1, .d = false, .dtBias = false, .spareSlots = 0});
    call["A"].fill(-1.0 / 64);
    reference::ExactState exact(call.spec, harness::viewsOf(call.tensors));
    const CompiledKernel kernel(call.json, realDevice().id());
    harness::Launch launch(kernel, *device, call.tensors, call.scalars);
    const std::unique_ptr<Stream> stream = device->newStream();
    RelativeError outError, stateError;
    for (uint64_t step = 0; step < 1000; ++step) {
      for (const char *name : {"x", "dt", "B", "C"}) {
        harness::fillNormal(call[name], step, name);
        launch.upload(name);
      }
      launch.run(*stream);
      const std::vector<double> out = exact.step(harness::viewsOf(call.tensors));
      for (int64_t d = 0; d < int64_t(out.size()); ++d)
        outError.add(call["out"].get({0, 0, d}), out[d]);
    }
    const std::vector<double> state =
        reference::loadState(call.spec, harness::viewsOf(call.tensors));
    for (size_t i = 0; i < state.size(); ++i)
      stateError.add(state[i], exact.values[i]);
    const double bound = std::sqrt(memory) * epsilon + memory * 0x1p-22;
    EXPECT_LT(outError.get(), bound) << stateDType;
    EXPECT_LT(stateError.get(), bound) << stateDType;
  }
}

} // namespace
} // namespace lanewise::numeric
