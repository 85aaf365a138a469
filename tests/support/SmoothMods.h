// Seeded random score mods that have a finite derivative almost everywhere.
#pragma once

#include <string>
#include <vector>

namespace lanewise::harness {

/// Members of a spec: a score mod and the tensors that it may read, for at most 4 heads and 200
/// tokens. Any five in a row use every function and operator of floats.
std::vector<std::string> smoothMods(int count);

} // namespace lanewise::harness
