#include "runtime/Device.h"

#include "runtime/Cpu/CpuDevice.h"
#include "runtime/Cuda/CudaDevice.h"
#include "runtime/Error.h"

#include <charconv>
#include <cstdlib>

namespace lanewise {

Device &Device::get(DLDevice id, std::string_view target) {
  if (id.device_type == kDLCUDA) {
    const char *fallback = std::getenv("LANEWISE_CUDA_TARGET");
    return cudaDevice(id.device_id, target.empty() && fallback ? fallback : target);
  }
  if (id.device_type != kDLCPU)
    throw badInput("cannot run on " + describe(id) + "; use kDLCPU or kDLCUDA");
  if (!target.empty() && !cpuDevice().runs(target))
    throw badInput("the CPU cannot run the target '" + std::string(target) + "'");
  return cpuDevice();
}

Device &Device::get(std::string_view name, std::string_view target) {
  if (name == "cpu")
    return get({kDLCPU, 0}, target);
  if (name == "cuda")
    return get({kDLCUDA, 0}, target);
  constexpr std::string_view prefix = "cuda:";
  if (name.starts_with(prefix)) {
    int index = 0;
    const char *last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + prefix.size(), last, index);
    if (error == std::errc() && end == last)
      return get({kDLCUDA, index}, target);
  }
  throw badInput("unknown device '" + std::string(name) + "'; expected cpu, cuda or cuda:N");
}

Device &Device::preferred() {
  try {
    static_cast<void>(cudaDevice(0, {}).target());
  } catch (const Error &error) {
    if (error.kind != Error::Kind::BadInput)
      throw;
    return cpuDevice();
  }
  return get({kDLCUDA, 0});
}

std::string describe(DLDevice id) {
  if (id.device_type == kDLCPU)
    return "cpu";
  if (id.device_type == kDLCUDA)
    return "cuda:" + std::to_string(id.device_id);
  return "device " + std::to_string(id.device_id) + " of DLPack type " +
         std::to_string(id.device_type);
}

} // namespace lanewise
