#pragma once

#include "runtime/Devices/Device.h"

namespace lanewise {

Device &cpuDevice();

} // namespace lanewise
