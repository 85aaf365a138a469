#include "runtime/Devices/Device.h"

#include "runtime/Devices/Cpu/CpuDevice.h"
#include "runtime/Devices/Cuda/CudaDevice.h"
#include "runtime/Devices/Hip/HipDevice.h"
#include "runtime/Error.h"

#include <array>
#include <charconv>
#include <cstdlib>

namespace lanewise {
namespace {

struct GpuKind {
  std::string_view name;
  DLDeviceType type;
  Device &(*get)(int index, std::string_view target);
};

/// In order of preference.
constexpr std::array<GpuKind, 2> gpuKinds = {
    {{"cuda", kDLCUDA, cudaDevice}, {"hip", kDLROCM, hipDevice}}};

bool hasUsableCard(const GpuKind &kind) {
  try {
    return !kind.get(0, {}).target().empty();
  } catch (const Error &error) {
    if (error.kind != Error::Kind::BadInput)
      throw;
    return false;
  }
}

} // namespace

Device &Device::get(DLDevice id, std::string_view target) {
  if (id.device_type == kDLCUDA) {
    const char *fallback = std::getenv("LANEWISE_CUDA_TARGET");
    return cudaDevice(id.device_id, target.empty() && fallback ? fallback : target);
  }
  if (id.device_type == kDLROCM)
    return hipDevice(id.device_id, target);
  if (id.device_type != kDLCPU)
    throw badInput("cannot run on " + describe(id) + "; use kDLCPU, kDLCUDA or kDLROCM");
  if (!target.empty() && !cpuDevice().runs(target))
    throw badInput("the CPU cannot run the target '" + std::string(target) + "'");
  return cpuDevice();
}

Device &Device::get(std::string_view name, std::string_view target) {
  if (name == "cpu")
    return get({kDLCPU, 0}, target);
  for (const GpuKind &kind : gpuKinds) {
    if (name == kind.name)
      return get({kind.type, 0}, target);
    if (!name.starts_with(std::string(kind.name) + ":"))
      continue;
    int index = 0;
    const char *last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + kind.name.size() + 1, last, index);
    if (error == std::errc() && end == last)
      return get({kind.type, index}, target);
  }
  throw badInput("unknown device '" + std::string(name) +
                 "'; expected cpu, cuda, cuda:N, hip or hip:N");
}

Device &Device::preferred() {
  for (const GpuKind &kind : gpuKinds)
    if (hasUsableCard(kind))
      return get({kind.type, 0});
  return cpuDevice();
}

std::string describe(DLDevice id) {
  if (id.device_type == kDLCPU)
    return "cpu";
  for (const GpuKind &kind : gpuKinds)
    if (id.device_type == kind.type)
      return std::string(kind.name) + ":" + std::to_string(id.device_id);
  return "device " + std::to_string(id.device_id) + " of DLPack type " +
         std::to_string(id.device_type);
}

} // namespace lanewise
