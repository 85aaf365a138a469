// The state update of several tokens: dense, packed and speculative.
#include "tests/numeric/State.h"
#include "tests/support/Poison.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(StateTokens, allDevices());

const std::string sharpTokens = raggedStateSpec("f32", andFourTokens);
const std::string scaled = raggedStateSpec("i16", andFourTokens);
const std::string roundedTokens = raggedStateSpec("f16", andFourTokens);

TEST_P(StateTokens, DenseInBothForms) {
  expectMatch(stateCase(sharpTokens, 3, {.groups = 2, .dtPerHead = false, .aPerHead = false}));
  expectMatch(fused(stateCase(sharpTokens, 3, {.groups = 2})));
  expectMatch(
      stateCase(sharpTokens, 2, {.z = false, .d = false, .dtBias = false, .slotIndices = false}));
  expectMatch(padded(stateCase(scaled, 3, {.destinations = true}), 2));
}

TEST_P(StateTokens, TheMostTokens) {
  const std::string json = stateSpec("bf16", "bf16", 64, 64, andSoftplus + R"(, "tokens": 64)");
  expectMatch(stateCase(json, 1, {.heads = 2}));
  expectMatch(stateCase(json, 3, {.heads = 1, .lengths = {33, 64, 1}}));
}

TEST_P(StateTokens, Packed) {
  for (DType indexDType : {DType::I32, DType::I64})
    for (const std::string &json : {sharpTokens, scaled})
      expectMatch(stateCase(
          json, 5, {.indexDType = indexDType, .lengths = {0, 4, 1, 0, 3}, .spareTokens = 2}));
}

TEST_P(StateTokens, AcceptedTokens) {
  for (bool destinations : {false, true}) {
    for (const Dims &lengths : {Dims{}, {4, 2, 0, 3, 1}}) {
      expectMatch(stateCase(destinations ? scaled : sharpTokens, 5,
                            {.heads = 2,
                             .indexDType = destinations ? DType::I64 : DType::I32,
                             .destinations = destinations,
                             .lengths = lengths,
                             .acceptedTokens = {0, 1, 2, 3, 4}}));
    }
  }
}

TEST_P(StateTokens, IntermediateStates) {
  for (const std::string &json : {sharpTokens, scaled}) {
    for (bool indices : {false, true}) {
      Case call = padded(
          stateCase(json, 3, {.heads = 2, .intermediates = true, .intermediateIndices = indices}),
          1);
      call.scalars["disable_state_update"] = int64_t(indices);
      if (indices)
        call.tensors.erase("dst_state_batch_indices");
      expectMatch(call);
    }
  }
}

TEST_P(StateTokens, AcceptedTokensThatOnlyChooseTheSlotToRead) {
  Case call =
      stateCase(sharpTokens, 3, {.heads = 2, .acceptedTokens = {4, 0, 2}, .intermediates = true});
  call.tensors.erase("dst_state_batch_indices");
  call.scalars["disable_state_update"] = int64_t(1);
  expectMatch(call);
}

TEST_P(StateTokens, LaterStepsOfTheBufferAreUntouched) {
  Case call = stateCase(sharpTokens, 2, {.heads = 2, .intermediates = true});
  HostTensor &buffer = call["intermediate_states_buffer"];
  Dims shape = buffer.shape;
  shape[1] = 6;
  buffer = HostTensor(buffer.dtype, shape, stridesOf(shape, {1, 0, 2, 3, 4}, 8));
  call.scalars["cache_steps"] = int64_t(6);
  expectMatch(call);
  EXPECT_EQ(firstStrayByte(slice(buffer, 1, 0, 4)), std::nullopt);
}

TEST_P(StateTokens, EverythingWithStochasticRounding) {
  expectMatch(stateCase(roundedTokens, 2, {.intermediates = true, .randSeed = 5}));
  expectMatch(padded(fused(stateCase(roundedTokens, 4,
                                     {.groups = 2,
                                      .destinations = true,
                                      .slotPadding = 8,
                                      .lengths = {3, 4, 0, 2},
                                      .accepted = true,
                                      .intermediates = true,
                                      .randSeed = -7})),
                     3));
}

TEST_P(StateTokens, Mods) {
  const std::string json = stateSpec("f32", "f32", 50, 24, andFourTokens + andStateMods);
  expectMatch(moddedCase(json, 2));
  expectMatch(moddedCase(json, 3, {.dtPerHead = false, .lengths = {2, 4, 3}}));
}

/// With two heads of 50 x 128, the least batch that is not small. A head's last block is not whole.
int64_t busyBatch(const Device *device) {
  constexpr int modelCores = 3; // A test on the model has no device.
  return (2 * (device != nullptr ? device->cores() : modelCores) + 2) / 3;
}

NUMERIC_SUITE(SmallStateTokens, allDevices());

TEST_P(SmallStateTokens, BusyWithStochasticRounding) {
  for (const bool intermediates : {false, true})
    expectMatch(stateCase(
        stateSpec("f32", "f16", 50, 128, andSoftplus + andFourTokens), busyBatch(device),
        {.heads = 2, .destinations = true, .intermediates = intermediates, .randSeed = 5}));
}

TEST_P(SmallStateTokens, BusyWithMods) {
  expectMatch(moddedCase(stateSpec("f32", "i16", 50, 128, andFourTokens + andStateMods),
                         busyBatch(device), {.heads = 2}));
}

TEST_P(SmallStateTokens, EachInputInATypeOfItsOwn) {
  const std::string keys = andSoftplus + R"(, "b_dtype": "f32", "c_dtype": "f16", "z_dtype": "f32",
                                            "d_dtype": "f32", "dt_bias_dtype": "f16")";
  for (const std::string &algorithm : algorithmsOf(GetParam())) {
    const std::string json = withAlgorithm(stateSpec("bf16", "bf16", 50, 24, keys), algorithm);
    expectMatch(fused(stateCase(json, 2, {.heads = 2})));
    expectMatch(stateCase(json, 1, {.heads = 1, .dtPerHead = false, .aPerHead = false}));
    expectMatch(stateCase(json, 1, {.heads = 1, .z = false, .d = false, .dtBias = false}));
  }
}

TEST_P(StateTokens, WildAcceptedTokensAndDestinations) {
  for (DType indexDType : {DType::I32, DType::I64}) {
    Case call = stateCase(
        scaled, 3, {.heads = 2, .indexDType = indexDType, .destinations = true, .accepted = true});
    const bool wide = indexDType == DType::I64;
    call["state"].fill(100);
    call["state_scale"].fill(0.01);
    call["num_accepted_tokens"].set({1}, wide ? -0x1p63 : -0x1p31);
    call["dst_state_batch_indices"].set({2, 1}, -1);
    call["dst_state_batch_indices"].set({2, 2}, 2e9);
    EXPECT_GT(expectMatch(call).rowsChecked, 0);
    call["num_accepted_tokens"].set({0}, wide ? 0x1p32 + 1 : 0x1p31 - 1);
    expectCaught(call, "num_accepted_tokens");
  }
}

TEST_P(StateTokens, WildSpans) {
  for (const std::vector<double> &starts :
       {std::vector<double>{0, 3, 7, 2e9}, {-2e9, 2, 9, 11}, {0, 4, 2e9, -2e9}}) {
    Case call =
        stateCase(sharpTokens, 3, {.heads = 2, .lengths = {4, 4, 3}, .intermediates = true});
    call.add("cu_seqlens", DType::I32, starts);
    expectCaught(call, "cu_seqlens");
  }
}

} // namespace
} // namespace lanewise::numeric
