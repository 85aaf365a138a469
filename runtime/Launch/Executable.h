#pragma once

#include "lanewise/lanewise.h"
#include "runtime/Artifact/Artifact.h"
#include "runtime/Devices/Device.h"

#include <memory>

namespace lanewise {

/// An artifact that is ready to launch: what an lw_kernel is. Safe from any thread; throws Error.
class Executable {
public:
  /// Loads the code on `device` now. Other devices of its kind get it on their first launch.
  Executable(std::shared_ptr<const Artifact> artifact, Device &device);
  ~Executable();

  [[nodiscard]] const Artifact &artifact() const;
  /// The variant that these arguments would run. Data pointers may be null.
  [[nodiscard]] const Variant &variantFor(const lw_arguments &arguments) const;
  /// Enough for a launch with these shapes. Data pointers may be null.
  [[nodiscard]] size_t workspaceSize(const lw_arguments &arguments) const;
  void launch(const lw_arguments &arguments) const;

private:
  class State;
  std::unique_ptr<State> state;
};

} // namespace lanewise
