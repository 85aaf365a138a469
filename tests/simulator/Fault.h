#pragma once

#include "runtime/Error.h"

#include <string>
#include <type_traits>

namespace lanewise::simulator {

/// Joins texts and numbers.
template <class... Parts> std::string join(const Parts &...parts) {
  std::string text;
  auto append = [&](const auto &part) {
    if constexpr (std::is_arithmetic_v<std::remove_cvref_t<decltype(part)>>)
      text += std::to_string(part);
    else
      text += part;
  };
  (append(parts), ...);
  return text;
}

/// Stops the launch.
template <class... Parts> [[noreturn, gnu::cold]] void fault(const Parts &...parts) {
  throw Error(Error::Kind::Device, join(parts...));
}

} // namespace lanewise::simulator
