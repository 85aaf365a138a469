#include "runtime/Artifact/CudaTarget.h"
#include "runtime/Devices/Cuda/CudaDevice.h"
#include "runtime/Devices/Cuda/MapEncoder.h"
#include "runtime/Error.h"

namespace lanewise::cuda {
namespace {

class CudaKernel final : public Module {
public:
  CudaKernel(GpuDevice &device, int capability, const Kernel &kernel)
      : Module(device.modules), device(device), threads(kernel.threads),
        sharedBytes(kernel.sharedBytes) {
    for (const KernelArg &arg : kernel.args) {
      const auto *map = std::get_if<TensorMap>(&arg);
      encoders.push_back(map ? std::make_unique<MapEncoder>(*map) : nullptr);
    }
    const auto tryPtx = [&](const std::string &ptx) {
      return tryToLoad(retargeted(ptx, "sm_" + std::to_string(capability) + "a"), kernel.name);
    };
    // A cubin may be for another card, or from a ptxas that is newer than the driver.
    std::string refusal = kernel.format == CodeFormat::Ptx ? tryPtx(kernel.code)
                                                           : tryToLoad(kernel.code, kernel.name);
    if (!refusal.empty() && !kernel.ptx.empty()) {
      const std::string second = tryPtx(kernel.ptx);
      refusal = second.empty() ? "" : refusal + "\nnor its PTX: " + second;
    }
    if (!refusal.empty())
      throw Error(Error::Kind::Device,
                  "the driver cannot load kernel '" + kernel.name + "': " + refusal);
    driver().setFunctionAttribute(function, maxDynamicSharedBytes, kernel.sharedBytes);
  }

  void launch(int32_t blocks, std::span<const int64_t> words, void *stream,
              bool early) const override {
    const GpuDevice::Scope scope(device);
    std::array<EncodedMap, maxTensorMaps> maps;
    std::array<void *, maxKernelArgs> params;
    EncodedMap *nextMap = maps.data();
    const int64_t *word = words.data();
    for (size_t i = 0; i < encoders.size(); ++i) {
      if (const MapEncoder *encoder = encoders[i].get()) {
        encoder->encode(word, *nextMap);
        params[i] = nextMap++;
        word += encoder->wordCount();
      } else {
        // The driver reads as many low bytes as the parameter has.
        params[i] = const_cast<int64_t *>(word++);
      }
    }
    const LaunchAttribute overlap{programmaticStreamSerialisation, {1}};
    const LaunchConfig config{static_cast<unsigned>(blocks),
                              1,
                              1,
                              threads,
                              1,
                              1,
                              sharedBytes,
                              stream,
                              &overlap,
                              early ? 1U : 0U};
    noteLaunch(stream);
    driver().launch(&config, function, params.data(), nullptr);
  }

private:
  /// Returns why not, or nothing. A driver that loads lazily may refuse only the function.
  std::string tryToLoad(const std::string &image, const std::string &name) {
    std::array<char, 4096> log{};
    std::array<int, 2> options = {jitErrorLog, jitErrorLogBytes};
    std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
    Handle loaded = nullptr;
    Result result = driver().loadModule.attempt(&loaded, image.c_str(), options.size(),
                                                options.data(), values.data());
    if (result == success) {
      handle = loaded;
      result = driver().getFunction.attempt(&function, handle, name.c_str());
    }
    if (result == success)
      return {};
    unload();
    return explain(result) + (log[0] ? "\n" : "") + log.data();
  }

  GpuDevice &device;
  Handle function = nullptr;
  unsigned threads, sharedBytes;
  std::vector<std::unique_ptr<const MapEncoder>> encoders; ///< By argument; null for a word.
};

} // namespace

std::shared_ptr<Module> loadKernel(GpuDevice &device, int capability, const Kernel &kernel) {
  if (kernel.format != CodeFormat::Cubin && kernel.format != CodeFormat::Ptx)
    throw badInput("kernel '" + kernel.name + "' is not code for an NVIDIA GPU");
  return std::make_shared<CudaKernel>(device, capability, kernel);
}

} // namespace lanewise::cuda
