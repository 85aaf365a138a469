#pragma once

#include "tools/reference/View.h"

#include <optional>

namespace lanewise::harness {

/// The arrangement of a sparse MLA's random inputs.
struct MlaShape {
  int64_t oriPageSize = 128, cmpPageSize = 128;
  bool hasOri = true;
  std::optional<bool> hasCmp = {}; ///< By default, whether `cmp_ratio` is above 1.
  int64_t oriTopk = 0,
          cmpTopk = 0;      ///< 0 for no lists. A list has distinct visible entries, then -1.
  bool topkLengths = false; ///< Whether each list is cut short, at random.
  /// Each is empty, or `seqused_q`, `seqused_cmp_kv` and `cmp_residual_kv`.
  reference::Dims usedQueries = {}, cmpLens = {}, residuals = {};
  /// Whether every entry below a sequence's length is stored, so that a test may change what the
  /// queries see. Else the others are NaN, and original pages that no query reaches are left out.
  bool wholeCaches = false;
};

} // namespace lanewise::harness
