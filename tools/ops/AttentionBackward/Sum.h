// An element of a gradient is a sum. It is found in float64 and as plain attention finds it, and
// with it how far rounding may take any sound kernel.
#pragma once

#include "tools/reference/Element.h"
#include "tools/reference/Rounding.h"

#include <algorithm>

namespace lanewise::reference {

struct Term {
  double exact = 0;
  float plain = 0;
  double error = 0; ///< Of float32 arithmetic, and of one rounding to the dtype.
};

struct Sum {
  void add(const Term &term, float factor = 1) {
    exact += term.exact * factor;
    uncancelled += std::abs(term.exact * factor);
    squaredErrors += (term.error * factor) * (term.error * factor);
    plain += term.plain * factor;
  }

  /// The terms' errors add up like a random walk. The sum itself rounds in float32 at the size of
  /// its terms, and is then stored as `dtype`. This is 0 for a sum of nothing.
  double rounding(DType dtype) const {
    if (squaredErrors == 0)
      return 0;
    return std::sqrt(squaredErrors) + 2 * floatEpsilon * uncancelled +
           std::max(epsilonOf(dtype) * std::abs(exact), tinyOf(dtype));
  }

  double exact = 0, uncancelled = 0, squaredErrors = 0;
  float plain = 0;
};

} // namespace lanewise::reference
