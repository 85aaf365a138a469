#pragma once

#include <map>
#include <string>
#include <string_view>

namespace lanewise {

/// Tuning values that the user has fixed, by name.
using Overrides = std::map<std::string, int, std::less<>>;

/// The override called `name`, or else `chosen`.
inline int forcedOr(const Overrides &overrides, std::string_view name, int chosen) {
  const auto forced = overrides.find(name);
  return forced == overrides.end() ? chosen : forced->second;
}

/// Sets each field of `schedule` whose name, after `prefix`, is among the overrides.
template <typename Schedule>
void applyOverrides(Schedule &schedule, const Overrides &overrides,
                    const std::string &prefix = "") {
  for (auto [key, field] : Schedule::fields())
    schedule.*field = forcedOr(overrides, prefix + key.str(), schedule.*field);
}

} // namespace lanewise
