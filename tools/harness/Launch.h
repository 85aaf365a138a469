#pragma once

#include "lanewise/lanewise.hpp"
#include "runtime/Devices/Device.h"
#include "tools/harness/HostTensor.h"

namespace lanewise::harness {

/// `host` as a launch takes it, with its first element at `data` on `device`. The result points to
/// `host`'s shape and strides.
DLTensor toDLTensor(HostTensor &host, Device &device, std::byte *data);

/// Host tensors placed on a device, with a workspace, ready to be launched through the public
/// interface. The CPU uses them where they are. Guard bands and padding travel with them, and
/// tensors that share memory on the host share it on the device.
class Launch {
public:
  /// `kernel` must outlive this. Wrong tensors are reported here or by `queue`.
  Launch(const CompiledKernel &kernel, Device &device, Tensors given, Scalars values);
  Launch(const Launch &) = delete;
  Launch &operator=(const Launch &) = delete;

  /// Launches and nothing else, so it may be timed or captured.
  void queue(const Stream &stream);
  /// Poisons the workspace, launches, waits and downloads.
  void run(Stream &stream);
  /// Sends a tensor's new contents to the device.
  void upload(const std::string &name);
  /// Fills the workspace with 0xFF bytes, as it is at first.
  void poisonWorkspace();
  /// Waits for the device, and brings every tensor back to the host.
  void download();

private:
  struct Placed {
    std::span<std::byte> host;
    std::shared_ptr<void> memory;
  };

  /// Gives the address of the tensor's first element on the device.
  std::byte *place(const HostTensor &tensor);

  const CompiledKernel &kernel;
  Device &device;
  Tensors tensors;
  Scalars scalars;
  std::map<std::byte *, Placed> placed; ///< By the host's memory. Empty on the CPU.
  std::map<std::string, DLTensor> described;
  std::shared_ptr<void> workspace;
  size_t workspaceBytes = 0;
  Arguments arguments;
};

/// One launch, after which the host tensors hold the outputs.
void runOnce(const CompiledKernel &kernel, Device &device, const Tensors &tensors,
             const Scalars &scalars);

} // namespace lanewise::harness
