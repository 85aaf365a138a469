#include "runtime/Device.h"

#include "runtime/Cpu/CpuDevice.h"
#include "runtime/Cuda/CudaDevice.h"
#include "runtime/Error.h"

#include <charconv>

namespace lanewise {

Device &Device::get(DLDevice id) {
  if (id.device_type == kDLCPU)
    return cpuDevice();
  if (id.device_type == kDLCUDA)
    return cudaDevice(id.device_id);
  throw badInput("cannot run on " + describe(id) + "; use kDLCPU or kDLCUDA");
}

Device &Device::get(std::string_view name) {
  if (name == "cpu")
    return cpuDevice();
  if (name == "cuda")
    return cudaDevice(0);
  constexpr std::string_view prefix = "cuda:";
  if (name.starts_with(prefix)) {
    int index = 0;
    const char *last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + prefix.size(), last, index);
    if (error == std::errc() && end == last)
      return cudaDevice(index);
  }
  throw badInput("unknown device '" + std::string(name) + "'; expected cpu, cuda or cuda:N");
}

Device &Device::preferred() {
  try {
    Device &gpu = cudaDevice(0);
    static_cast<void>(gpu.target());
    return gpu;
  } catch (const Error &error) {
    if (error.kind != Error::Kind::BadInput)
      throw;
    return cpuDevice();
  }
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
