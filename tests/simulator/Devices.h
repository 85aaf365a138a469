// The names of the devices that tests run on: "cpu", "cuda", "cuda_sm80", "model_gfx942".
#pragma once

#include <string>
#include <vector>

namespace lanewise::simulator {

/// The CPU, and the GPU with its own target and with others. LANEWISE_TEST_TARGETS, which is a list
/// with commas, replaces those others, and the targets of the models.
std::vector<std::string> realDeviceNames();
/// Those and the models.
std::vector<std::string> allDeviceNames();

/// Empty for a device that takes its own.
std::string targetOfDevice(const std::string &name);

} // namespace lanewise::simulator
