#pragma once

#include <map>
#include <string>

namespace lanewise {

/// Tuning values that the user has fixed, by name.
using Overrides = std::map<std::string, int, std::less<>>;

/// Sets each field of `schedule` whose name, after `prefix`, is among the overrides.
template <typename Schedule>
void applyOverrides(Schedule &schedule, const Overrides &overrides,
                    const std::string &prefix = "") {
  for (auto [key, field] : Schedule::fields())
    if (const auto forced = overrides.find(prefix + key.str()); forced != overrides.end())
      schedule.*field = forced->second;
}

} // namespace lanewise
