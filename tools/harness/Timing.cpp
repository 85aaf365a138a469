#include "tools/harness/Timing.h"

#include "tools/reference/Parallel.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>

namespace lanewise::harness {
namespace {

/// Several times the last-level cache of any GPU so far: an H100's is 50 MB.
constexpr int64_t pastCacheBytes = 256 << 20;

bool isCpu(const Device &device) { return device.id().device_type == kDLCPU; }

/// The median of 5 to 101 timings that take about a third of a second, after one to warm up.
double medianSeconds(Stream &stream, const Stream::Work &work) {
  auto count = size_t(std::clamp(0.3 / stream.time(work), 5.0, 101.0)) | 1;
  std::vector<double> samples(count);
  for (double &sample : samples)
    sample = stream.time(work);
  std::ranges::sort(samples);
  return samples[count / 2];
}

Tensors cloneAll(const Tensors &tensors) {
  std::vector<std::string> names;
  for (const auto &entry : tensors)
    names.push_back(entry.first);
  return cloneTensors(tensors, names);
}

} // namespace

Timing timeKernel(const CompiledKernel &kernel, Device &device, const Tensors &before,
                  const Tensors &tensors, const Scalars &scalars) {
  std::unique_ptr<Stream> stream = device.newStream();
  std::deque<Launch> launches;
  Launch &first = launches.emplace_back(kernel, device, tensors, scalars);
  first.queue(*stream);
  double once = stream->time([&] { first.queue(*stream); });

  // A launch that takes a tenth of a second gains nothing from a warm cache.
  constexpr double maxReplaySeconds = 0.1, minReplaySeconds = 2e-3, maxLaunches = 1024;
  double copies = std::ceil(
      std::min({pastCacheBytes / bytesIn(tensors), maxReplaySeconds / once, maxLaunches}));
  // On a GPU, each launch makes its own copy on the device.
  while (double(launches.size()) < copies)
    launches.emplace_back(kernel, device, isCpu(device) ? cloneAll(tensors) : tensors, scalars);
  auto rounds = size_t(std::ceil(std::min(minReplaySeconds / once, maxLaunches) / copies));

  Stream::Work replay = stream->capture([&] {
    for (size_t i = 0; i < rounds * launches.size(); ++i)
      launches[i % launches.size()].queue(*stream);
  });
  // What is checked must come from the timed replays.
  for (const auto &[name, tensor] : tensors) {
    if (!tensor.sharesMemory(before.at(name))) {
      std::memcpy(tensor.memory().data(), before.at(name).memory().data(), tensor.memory().size());
      first.upload(name);
    }
  }
  first.poisonWorkspace();
  double seconds = medianSeconds(*stream, replay) / double(rounds * launches.size());
  first.download();
  return {seconds, int64_t(launches.size())};
}

double measureCopyRate(Device &device) {
  size_t bytes = isCpu(device) ? pastCacheBytes / 2 : pastCacheBytes * 4;
  std::shared_ptr<void> from = device.allocate(bytes), to = device.allocate(bytes);
  device.fill(from.get(), 1, bytes);
  device.fill(to.get(), 0, bytes);
  std::unique_ptr<Stream> stream = device.newStream();
  // Not in a graph, where a copy is slower and would flatter every kernel. One CPU thread cannot
  // use all of the memory's bandwidth.
  int64_t parts = isCpu(device) ? device.cores() : 1;
  size_t part = bytes / parts;
  double seconds = medianSeconds(*stream, [&] {
    reference::parallelFor(parts, [&](int64_t i) {
      stream->copy(static_cast<char *>(to.get()) + i * part,
                   static_cast<char *>(from.get()) + i * part, part);
    });
  });
  return 2 * double(part * parts) / seconds;
}

} // namespace lanewise::harness
