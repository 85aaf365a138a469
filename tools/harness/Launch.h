#pragma once

#include "lanewise/lanewise.hpp"
#include "runtime/Device.h"
#include "tools/harness/HostTensor.h"

namespace lanewise::harness {

/// Host tensors placed on a device, with a workspace, ready to be launched through the public
/// interface. The CPU uses them where they are. Guard bands and padding travel with them.
class Launch {
public:
  /// `kernel` must outlive this. Wrong tensors are reported here or by `queue`.
  Launch(const CompiledKernel &kernel, Device &device, Tensors given, Scalars values);
  Launch(const Launch &) = delete;
  Launch &operator=(const Launch &) = delete;

  void queue(const Stream &stream);
  /// Sends a tensor's new contents to the device.
  void upload(const std::string &name);
  /// Fills the workspace with 0xFF bytes, as it is at first.
  void poisonWorkspace();
  /// Waits for the device, and brings the outputs back into the host tensors.
  void download();

private:
  struct Placed {
    std::shared_ptr<void> memory; ///< Null on the CPU.
    DLTensor tensor;
  };

  const CompiledKernel &kernel;
  Device &device;
  Tensors tensors;
  Scalars scalars;
  std::map<std::string, Placed> placed;
  std::shared_ptr<void> workspace;
  size_t workspaceBytes = 0;
  Arguments arguments;
};

/// One launch, after which the host tensors hold the outputs.
void runOnce(const CompiledKernel &kernel, Device &device, const Tensors &tensors,
             const Scalars &scalars);

} // namespace lanewise::harness
