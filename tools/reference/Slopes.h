// The partial derivatives of the mod language's operations. At kinks they are PyTorch's.
#pragma once

#include <string_view>

namespace lanewise::reference {

struct Partials {
  double x = 0, y = 0;
};

/// Gets an operation's operands and its result.
using Slopes = Partials (*)(double x, double y, double result);

/// Of an operator or a function of floats. "at least" and "at most" are the sides of a clamp.
Slopes slopesOf(std::string_view op);

} // namespace lanewise::reference
