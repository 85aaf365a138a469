// Faults that backward passes are known for, and the promises of equal bits and linear memory.
#include "tests/numeric/Backward.h"
#include "tools/harness/Launch.h"

namespace lanewise::numeric {
namespace {

BACKWARD_SUITE(BackwardHardCases, realDevices());

const std::string everyLearntKind =
    modOver("score * gain[h] + t[h, clamp(kv - q, -90, 90) + 90] + u[(q * kv) % 11]",
            {{"gain", 1}, {"t", 2}, {"u", 1}});

// A key past the end would have a score of 0, and a weight of exp(100).
TEST_P(BackwardHardCases, HalfATileOfScoresNearMinus100) {
  for (const std::string &keys : {causal, std::string(R"("causal": false)")}) {
    Case call(sharp(keys), {1, 1, 1, 192, 192});
    const harness::RandomStream random(1, "noise");
    call["q"].generate([&](const Dims &, int64_t i) { return 3.5 + random.normal(2 * i) / 8; });
    call["k"].generate(
        [&](const Dims &, int64_t i) { return -3.5 + random.normal(2 * i + 1) / 8; });
    expectGradients(call);
  }
}

TEST_P(BackwardHardCases, PackedKeysWithNoQueries) {
  Case call(sharp(packed), ragged(2, 1, {40, 0, 9}, {40, 200, 9}));
  expectMatch(call);
  for (const char *name : {"d_k", "d_v"})
    expectAll(slice(call[name], 0, 40, 240), 0);
}

TEST_P(BackwardHardCases, NaNLseGradientsOfRowsThatSeeNoKey) {
  Case call(sharp(causal), {1, 2, 1, 200, 50});
  addLseGradient(call);
  slice(call["d_lse"], 2, 0, 150).poison();
  expectMatch(call);
}

// As in a trained model: a few huge channels, keys far from the origin, and a first key that takes
// most of the weight.
TEST_P(BackwardHardCases, WideGroupedHeadsWithOutliers) {
  Case call(backwardSpec("bf16", 256, causal), {2, 4, 2, 140, 140});
  const harness::RandomStream random(1, "outliers");
  call["q"].generate(
      [&](const Dims &at, int64_t i) { return random.normal(2 * i) + (at[3] % 67 == 0 ? 4 : 0); });
  call["k"].generate([&](const Dims &at, int64_t i) {
    return random.normal(2 * i + 1) + (at[3] % 67 != 0 ? 0 : at[2] == 0 ? -6 : -12);
  });
  harness::fillNormal(call["d_out"], 1, "d_out", 1e-4);
  expectGradients(call);
}

TEST_P(BackwardHardCases, AShardOfTheKeysGivesItsShare) {
  Case call(sharp(R"("causal": false)"), {1, 2, 1, 70, 300});
  for (const char *name : {"k", "v"})
    call[name] = slice(call[name], 2, 100, 231);
  harness::addOutputs(call.spec, call.tensors);
  expectMatch(call);
}

TEST_P(BackwardHardCases, GradientWrittenByTheKernelJustBefore) {
  Case call(sharp(causal), {1, 2, 1, 500, 500});
  call["d_out"].poison();
  const harness::Tensors before = harness::snapshot(call.spec, call.tensors);
  std::vector<std::shared_ptr<void>> memory;
  std::map<std::string, DLTensor> placed;
  Arguments forward, backward;
  for (auto &[name, host] : call.tensors) {
    void *data = memory.emplace_back(device->allocate(size_t(host.bytes()))).get();
    device->upload(data, host.data, size_t(host.bytes()));
    backward.tensor(name.c_str(), placed[name] = harness::toDLTensor(
                                      host, *device, static_cast<std::byte *>(data)));
  }
  for (const char *name : {"q", "k", "v"})
    forward.tensor(name, placed.at(name));
  forward.tensor("out", placed.at("d_out"));

  const CompiledKernel first(harness::forwardOf(call.spec), device->id()),
      second(call.json, device->id());
  const std::unique_ptr<Stream> stream = device->newStream();
  for (auto [kernel, arguments] : {std::pair{&first, &forward}, {&second, &backward}}) {
    const size_t bytes = kernel->workspaceSize(*arguments);
    arguments->workspace(memory.emplace_back(device->allocate(bytes + 1)).get(), bytes);
  }
  first.launch(forward.stream(stream->handle()));
  second.launch(backward.stream(stream->handle()));
  stream->synchronise();
  for (const auto &[name, host] : call.tensors)
    device->download(host.data, placed.at(name).data, size_t(host.bytes()));
  expectRight(call, before);
}

TEST_P(BackwardHardCases, GraphReplayedWithTwoLiveRows) {
  Case call(sharp(causal), decode(2, 1, 9, Dims(16, 200)));
  expectReplayMatches(call, [&] {
    call["kv_lens"].generate([](const Dims &at, int64_t) { return at[0] % 9 == 3 ? 131 : 0; });
    for (int64_t b = 0; b < 16; ++b)
      call.poisonKeys(b, call["kv_lens"].integer({b}), 200);
    harness::runForward(call.spec, call.tensors);
  });
}

TEST_P(BackwardHardCases, DeterministicGivesEqualBits) {
  const int64_t length = onGpu() ? 700 : 140;
  Case call(sharp(causal + andDeterministic), {2, 4, 1, length, length});
  call.add("sinks", DType::F32, {1, 2, 3, 4});
  refresh(call);
  expectRepeatable(call, 4);
  expectRepeatable(
      {sharp(packed + andDeterministic), ragged(2, 1, {length, 3, 140}, {length, 200, 140})}, 4);
}

TEST_P(BackwardHardCases, DeterministicGivesEqualBitsOfLearntTensors) {
  const int64_t length = onGpu() ? 500 : 100;
  expectRepeatable({sharp(everyLearntKind + andDeterministic), {2, 2, 1, length, length}}, 4);
}

TEST_P(BackwardHardCases, WorkspaceIsLinearInTheLength) {
  for (const std::string &keys :
       {causal, causal + andDeterministic, everyLearntKind + andDeterministic}) {
    Case call(sharp(keys), {1, 1, 1, 200, 200});
    const CompiledKernel kernel(call.json, device->id());
    auto bytesAt = [&](int64_t length) {
      std::map<std::string, DLTensor> described;
      Arguments arguments;
      // Only the shapes are read.
      for (auto &[name, host] : call.tensors) {
        if (host.shape.size() > 2) {
          host.shape[2] = length;
          host.strides = harness::denseStrides(host.shape);
        }
        arguments.tensor(name.c_str(),
                         described[name] = harness::toDLTensor(host, *device, nullptr));
      }
      return kernel.workspaceSize(arguments);
    };
    EXPECT_LE(bytesAt(1 << 18), 18 * bytesAt(1 << 14)) << keys;
  }
}

} // namespace
} // namespace lanewise::numeric
