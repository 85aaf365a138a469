// State caches and intermediate buffers past 32-bit offsets. Only the device holds them whole.
#include "tests/numeric/State.h"

#include "lanewise/lanewise.hpp"
#include "runtime/DLPack.h"

namespace lanewise::numeric {
namespace {

STATE_SUITE(GiantsOfState);

/// Launches with the dense tensor `giant` as the last rows of one that has over 2^32 elements
/// before them, and with `indices` moved to match. Gives the number of those elements.
int64_t launchAtTheFarEnd(Device &device, const Case &call, const std::string &giant,
                          const std::string &indices) {
  const int64_t rowElements = call.tensors.at(giant).strides[0];
  const int64_t rowsBefore = (int64_t(1) << 32) / rowElements + 1;
  harness::Tensors tensors = harness::cloneTensors(call.tensors, {indices});
  tensors[indices].generate([&](const Dims &index, int64_t) {
    return valueAt(call.tensors.at(indices), index) + double(rowsBefore);
  });
  tensors[giant].shape[0] += rowsBefore;

  Arguments arguments;
  std::map<std::string, DLTensor> described;
  std::vector<std::shared_ptr<void>> allocations;
  std::vector<std::pair<std::span<std::byte>, std::byte *>> copies;
  for (auto &[name, host] : tensors) {
    const std::span<std::byte> memory = host.memory();
    const int64_t skipped = name == giant ? rowsBefore * rowElements * bytesOf(host.dtype) : 0;
    allocations.push_back(device.allocate(skipped + memory.size()));
    auto *start = static_cast<std::byte *>(allocations.back().get());
    device.upload(start + skipped, memory.data(), memory.size());
    copies.emplace_back(memory, start + skipped);
    described[name] = {start + (host.data - memory.data()),
                       device.id(),
                       int32_t(host.shape.size()),
                       toDLPack(host.dtype),
                       host.shape.data(),
                       host.strides.data(),
                       0};
    arguments.tensor(name.c_str(), described[name]);
  }
  const std::unique_ptr<Stream> stream = device.newStream();
  const CompiledKernel kernel(call.json, device.id());
  kernel.launch(arguments.stream(stream->handle()));
  stream->synchronise();
  for (auto [host, copied] : copies)
    device.download(host.data(), copied, host.size());
  return rowsBefore * rowElements;
}

TEST_P(GiantsOfState, CacheAndBuffer) {
  if (!onGpu())
    GTEST_SKIP() << "its tensors take 8 GB each";
  const std::string json = spec(raggedStateSpec("f16"));
  for (auto [giant, indices] : {std::pair{"state", "state_batch_indices"},
                                {"intermediate_states_buffer", "intermediate_state_indices"}}) {
    const Case call = stateCase(json, 3, {.intermediates = true});
    const harness::Tensors before = harness::snapshot(call.spec, call.tensors);
    launchAtTheFarEnd(*device, call, giant, indices);
    EXPECT_TRUE(expectRight(call, before).passed());
  }

  // Only such offsets reach the second word of Philox's counter.
  Case call = stateCase(json, 3, {.dtBias = false, .randSeed = 3});
  makeExact(call);
  call["x"].fill(1);
  expectPhiloxBits(call, launchAtTheFarEnd(*device, call, "state", "state_batch_indices"));
}

} // namespace
} // namespace lanewise::numeric
