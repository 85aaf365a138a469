#pragma once

#include "runtime/Device.h"

namespace lanewise {

Device &cpuDevice();

} // namespace lanewise
