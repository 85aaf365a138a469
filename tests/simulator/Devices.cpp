#include "tests/simulator/Devices.h"

#include "templates/Kit/Target.h"

#include <cstdlib>
#include <sstream>

namespace lanewise::simulator {
namespace {

std::string suffixOf(std::string target) {
  std::erase(target, '_');
  return "_" + target;
}

void addNames(std::vector<std::string> &names, const std::string &kind, const char *usual) {
  const char *chosen = std::getenv("LANEWISE_TEST_TARGETS");
  std::istringstream targets(chosen ? chosen : usual);
  for (std::string target; std::getline(targets, target, ',');)
    names.push_back(kind + suffixOf(target));
}

} // namespace

std::vector<std::string> realDeviceNames() {
  std::vector<std::string> names = {"cpu", "cuda"};
  addNames(names, "cuda", "sm_80");
  return names;
}

std::vector<std::string> allDeviceNames() {
  std::vector<std::string> names = realDeviceNames();
  addNames(names, "model", "sm_90a,sm_80,gfx942");
  return names;
}

std::string targetOfDevice(const std::string &name) {
  const size_t suffix = name.find('_');
  if (suffix == std::string::npos)
    return {};
  for (const Target &target : allTargets())
    if (name.substr(suffix) == suffixOf(std::string(target.name)))
      return std::string(target.name);
  throw std::invalid_argument("LANEWISE_TEST_TARGETS: no target makes the device " + name);
}

} // namespace lanewise::simulator
