#include "runtime/Devices/Cpu/CpuDevice.h"

#include "runtime/Devices/Cpu/HostObject.h"
#include "runtime/Devices/Cpu/ThreadPool.h"
#include "runtime/Error.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>

namespace lanewise {
namespace {

void copyBytes(void *to, const void *from, size_t bytes) {
  if (bytes > 0)
    std::memcpy(to, from, bytes);
}

class CpuKernel final : public LoadedKernel {
public:
  explicit CpuKernel(const Kernel &kernel)
      : object(kernel.code, kernel.name), scratchBytes(kernel.sharedBytes) {}

  void launch(int32_t blocks, std::span<const int64_t> words, void * /*stream*/,
              bool /*early*/) const override {
    ThreadPool::global().run({reinterpret_cast<ThreadPool::Entry>(object.entry()),
                              reinterpret_cast<const uint64_t *>(words.data()), blocks,
                              scratchBytes});
  }

private:
  HostObject object;
  size_t scratchBytes;
};

class CpuStream final : public Stream {
public:
  [[nodiscard]] void *handle() const override { return nullptr; }
  void synchronise() override {}
  void copy(void *to, const void *from, size_t bytes) override { copyBytes(to, from, bytes); }
  Work capture(const Work &work) override { return work; }

  double time(const Work &work) override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};

class CpuDevice final : public Device {
public:
  [[nodiscard]] DLDevice id() const override { return {kDLCPU, 0}; }

  [[nodiscard]] std::string name() const override {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);)
      if (const size_t colon = line.find(": ");
          line.starts_with("model name") && colon != std::string::npos)
        return line.substr(colon + 2);
    return "CPU";
  }

  [[nodiscard]] std::string target() const override { return "cpu"; }
  [[nodiscard]] int cores() const override { return ThreadPool::global().size(); }

  std::shared_ptr<const LoadedKernel> load(const Kernel &kernel) override {
    const auto isMap = [](const KernelArg &arg) { return std::holds_alternative<TensorMap>(arg); };
    if (kernel.format != CodeFormat::HostObject || std::ranges::any_of(kernel.args, isMap))
      throw badInput("kernel '" + kernel.name + "' is GPU code, which the CPU cannot run");
    return std::make_shared<CpuKernel>(kernel);
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    void *memory = nullptr;
    if (posix_memalign(&memory, 256, std::max<size_t>(bytes, 1)) != 0)
      throw Error(Error::Kind::Device, "cannot allocate " + std::to_string(bytes) + " bytes");
    return {memory, std::free};
  }

  void upload(void *to, const void *from, size_t bytes) override { copyBytes(to, from, bytes); }
  void download(void *to, const void *from, size_t bytes) override { copyBytes(to, from, bytes); }

  void fill(void *to, uint8_t byte, size_t bytes) override {
    std::fill_n(static_cast<uint8_t *>(to), bytes, byte);
  }

  std::unique_ptr<Stream> newStream() override { return std::make_unique<CpuStream>(); }
};

} // namespace

Device &cpuDevice() {
  // Never destroyed, so that a caller's static destructors may still use it.
  static Device &device = *new CpuDevice;
  return device;
}

} // namespace lanewise
