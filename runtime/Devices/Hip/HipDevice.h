#pragma once

#include "runtime/Devices/Device.h"

namespace lanewise {

/// An AMD GPU, by HIP's number for it. A `target` that is not empty must be the card's.
Device &hipDevice(int index, std::string_view target);

} // namespace lanewise
