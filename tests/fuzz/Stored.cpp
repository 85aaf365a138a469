#include "tests/fuzz/Stored.h"

#include "lanewise/lanewise.hpp"
#include "runtime/Artifact/Sha256.h"
#include "runtime/Error.h"
#include "runtime/Launch/DLPack.h"
#include "runtime/Launch/Executable.h"

#include <algorithm>

namespace lanewise::fuzz {
namespace {

struct IdleKernel : LoadedKernel {
  void launch(int32_t, std::span<const int64_t>, void *, bool) const override {}
};

struct IdleDevice : Device {
  [[nodiscard]] DLDevice id() const override { return {kDLCPU, 0}; }
  [[nodiscard]] std::string name() const override { return "idle"; }
  [[nodiscard]] std::string target() const override { return "cpu"; }
  [[nodiscard]] int cores() const override { return 4; }
  std::shared_ptr<const LoadedKernel> load(const Kernel &) override {
    return std::make_shared<IdleKernel>();
  }
  std::shared_ptr<void> allocate(size_t) override { std::abort(); }
  void upload(void *, const void *, size_t) override { std::abort(); }
  void download(void *, const void *, size_t) override { std::abort(); }
  void fill(void *, uint8_t, size_t) override { std::abort(); }
  std::unique_ptr<Stream> newStream() override { std::abort(); }
};

/// Gives each tensor at its full rank, or at the least that it may have.
void launch(const Executable &executable, bool fullRank) {
  const std::vector<TensorParam> &params = executable.artifact().signature.tensors;
  std::vector<DLTensor> tensors(params.size());
  std::vector<std::vector<int64_t>> shapes(params.size());
  Arguments arguments;
  for (size_t i = 0; i < params.size(); ++i) {
    const TensorParam &param = params[i];
    const int lacked = fullRank || param.lackedAxes.empty() ? 0 : param.lackedAxes.back().size();
    const int rank = std::max(param.rank - lacked, 0);
    shapes[i].assign(rank, 2);
    tensors[i] = {reinterpret_cast<void *>((i + 1) << 20),
                  {kDLCPU, 0},
                  rank,
                  toDLPack(param.dtype),
                  shapes[i].data()};
    arguments.tensor(param.name.c_str(), tensors[i]);
  }
  static_cast<void>(executable.workspaceSize(arguments.view()));
  executable.launch(arguments.view());
}

} // namespace

std::string withChecksum(std::string_view file) {
  constexpr size_t checksumStart = 16, bodyStart = checksumStart + sizeof(Digest);
  std::string bytes(file);
  if (bytes.size() >= bodyStart)
    std::ranges::copy(sha256(file.substr(bodyStart)), bytes.begin() + checksumStart);
  return bytes;
}

void exercise(const std::shared_ptr<const Artifact> &artifact) {
  try {
    IdleDevice device;
    const Executable executable(artifact, device);
    launch(executable, true);
    launch(executable, false);
  } catch (const Error &) {
    return;
  }
}

} // namespace lanewise::fuzz
