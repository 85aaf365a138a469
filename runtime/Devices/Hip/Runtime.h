// The part of AMD's HIP runtime that Lanewise uses.
#pragma once

#include "runtime/Devices/Gpu/Api.h"

#include <array>

namespace lanewise::hip {

using namespace gpu;

/// hipDeviceProp_tR0600, whose layout is fixed with the symbol that fills it.
struct alignas(8) Properties {
  std::array<char, 256> name;
  std::array<char, 132> beforeCores;
  int cores;
  std::array<char, 768> beforeArchitecture;
  std::array<char, 256> architecture; ///< With its modes: "gfx942:sramecc+:xnack-".
  std::array<char, 56> rest;
};

/// Every symbol is in ROCm 6.0, the first that knows gfx942.
struct Runtime : Api {
  using Api::Api;

  Function<Properties *, int> properties{library, "hipGetDevicePropertiesR0600"};
  Function<int *> currentDevice{library, "hipGetDevice"};
  Function<int *> version{library, "hipRuntimeGetVersion"};
  Function<int> setDevice{library, "hipSetDevice"};
  Function<Handle *, const void *> loadModule{library, "hipModuleLoadData"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
           void **, void **>
      launch{library, "hipModuleLaunchKernel"};
};

/// Opens and starts HIP on first use. No HIP or no GPU is bad input.
const Runtime &runtime();

} // namespace lanewise::hip
