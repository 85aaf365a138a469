// Sizes past the limits of a grid and of 32-bit offsets.
#include "tests/numeric/State.h"

#include "lanewise/lanewise.hpp"
#include "tools/harness/Launch.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Giants, realDevices());

TEST_P(Giants, ManyOneTokenRows) {
  Case call(specOf("f16", 8, causal), {65536, 1, 1, 1, 1});
  expectMatch(call);
  EXPECT_TRUE(std::ranges::equal(call["out"].memory(), call["v"].memory()));
}

TEST_P(Giants, OneRowOfManyQueries) {
  expectMatch({sharpSpec(), {1, 1, 1, 65536, 33}});
  if (onGpu())
    expectMatch({sharpSpec(causal), {1, 1, 1, 65536, 65536}});
}

TEST_P(Giants, TwoQueriesOnAMillionKeys) {
  // On the GPU, K and V each pass 2^31 elements.
  if (onGpu())
    expectMatch({sharpSpec(causal), {1, 32, 32, 2, (1 << 20) + 1}});
  else
    expectMatch({specOf("f16", 8, causal), {1, 2, 1, 2, (1 << 20) + 1}});
}

TEST_P(Giants, OffsetsPast32Bits) {
  if (!onGpu())
    GTEST_SKIP() << "its tensors take 4 GB each";
  const std::string json = sharpSpec(R"("score_mod": "score + bias[h, q, kv]",
    "aux": {"bias": {"dtype": "f16", "shape": ["?", "?", "?"], "strides": ["?", "?", 1]}})");
  for (const char *name : {"q", "k", "v", "out", "lse", "bias"}) {
    Case call(json, {3, 3, 3, 136, 136});
    Dims strides = call[name].strides;
    strides[0] = (int64_t(1) << 30) + 8;
    call.restride(name, strides);
    expectMatch(call);
  }
}

TEST_P(Giants, ManyPackedAndPagedRows) {
  if (!onGpu())
    GTEST_SKIP() << "the CPU has no grid";
  const Dims ones(65536, 1);
  for (const std::string &keys : {packed, chunked})
    expectMatch({sharpSpec(keys), ragged(2, 1, ones, ones)});
  expectMatch({sharpSpec(paged), decode(2, 1, 1, ones)});
  expectMatch({sharpSpec("", "merge"), {65536, 2, 2, 1, 1}});
}

TEST_P(Giants, ManyAppendedRows) {
  if (!onGpu())
    GTEST_SKIP() << "the CPU has no grid";
  expectMatch({sharpSpec("", "append"), decode(1, 1, 1, Dims(65536, 2))});
}

TEST_P(Giants, TwoQueriesOnAMillionPagedKeys) {
  if (!onGpu())
    GTEST_SKIP() << "it is too slow for the CPU";
  expectMatch({sharpSpec(paged), decode(32, 1, 2, {(1 << 20) + 1})});
}

/// A call whose `k` and `v` are views of one tensor, with its odd pages moved past 2^31 elements.
class SpreadCache {
public:
  explicit SpreadCache(const Case &compact) : call(compact), pages(call["k"].shape[0]) {
    Dims shape = call["k"].shape, strides = harness::denseStrides(shape);
    const int64_t pageElements = strides[0];
    strides[0] *= 2;
    gap = (int64_t(1) << 31) / strides[0];
    shape[0] += gap;
    const HostTensor both(call.spec[key::kvDType], {shape[0] * strides[0]});
    call["k"] = both.view(shape, strides);
    call["v"] = both.view(shape, strides, pageElements);
    for (const char *name : {"k", "v"})
      for (int64_t page = 0; page < pages; ++page)
        copy(slice(compact.tensors.at(name), 0, page, page + 1), pageOf(name, page));
    const HostTensor &table = compact.tensors.at("block_table");
    call["block_table"] = table.clone();
    call["block_table"].generate([&](const Dims &index, int64_t) {
      const auto page = int64_t(valueAt(table, index));
      return page >= 0 && page < pages ? placeOf(page) : -1;
    });
  }

  HostTensor pageOf(const char *name, int64_t page) {
    return slice(call[name], 0, placeOf(page), placeOf(page) + 1);
  }

  Case call;
  int64_t pages;

private:
  int64_t placeOf(int64_t page) const { return page + page % 2 * gap; }

  int64_t gap = 0;
};

TEST_P(Giants, CachePast32Bits) {
  realDevice();
  if (!onGpu())
    GTEST_SKIP() << "its cache takes 4 GB";
  for (const Dims &qLens : {Dims{1, 1}, Dims{150, 1}})
    expectMatch(SpreadCache({sharpSpec(chunked), ragged(4, 2, qLens, {300, 90})}).call);
}

TEST_P(Giants, AppendPast32Bits) {
  if (!onGpu())
    GTEST_SKIP() << "its cache takes 4 GB";
  Case compact(sharpSpec(pagedRows + andHalves, "append"), decode(4, 2, 40, {100, 45}));
  SpreadCache spread(compact);
  expectMatch(compact);
  launchUnchecked(spread.call);
  for (const char *name : {"k", "v"})
    for (int64_t page = 0; page < spread.pages; ++page)
      expectEqualBits(spread.pageOf(name, page), slice(compact[name], 0, page, page + 1));
}

/// Launches with the dense tensor `giant` as the last rows of one that has over 2^32 elements
/// before them, and with `indices` moved to match. Gives the number of those elements. Only the
/// device holds them.
int64_t launchAtTheFarEnd(Device &device, const Case &call, const std::string &giant,
                          const std::string &indices) {
  const int64_t rowElements = call.tensors.at(giant).strides[0];
  const int64_t rowsBefore = (int64_t(1) << 32) / rowElements + 1;
  harness::Tensors tensors = call.tensors;
  for (const std::string &name : {indices, "dst_" + indices}) {
    if (!tensors.contains(name))
      continue;
    tensors[name] = tensors[name].clone();
    tensors[name].generate([&](const Dims &index, int64_t) {
      return valueAt(call.tensors.at(name), index) + double(rowsBefore);
    });
  }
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
    described[name] = harness::toDLTensor(host, device, start + (host.data - memory.data()));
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

TEST_P(Giants, StateCacheAndIntermediates) {
  if (!onGpu())
    GTEST_SKIP() << "its tensors take 8 GB each";
  for (const std::string &algorithm : algorithmsOf(GetParam())) {
    const std::string json = withAlgorithm(raggedStateSpec("f16"), algorithm);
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
}

} // namespace
} // namespace lanewise::numeric
