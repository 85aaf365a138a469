// Compares a call's outputs with the float64 reference.
#pragma once

#include "tools/reference/Call.h"

namespace lanewise::reference {

struct CheckOptions {
  /// Rows are sampled once the whole would take more multiply-adds than this. The default is a few
  /// seconds of one core.
  double budget = 5e9;
  uint64_t seed = 0;
};

struct CheckReport {
  int64_t rows = 0, rowsChecked = 0; ///< Rows that were not sampled are still searched for NaN.
  double outError = 0;               ///< The largest, against float64.
  double plainError = 0;             ///< Likewise, of plain attention in the same dtype.
  double outRounding = 0;            ///< One rounding of the output, and one of its float32 sum.
  /// Of the row that is nearest to its bound, or furthest past it.
  double lseError = 0, lseBound = 0;
  /// For each output, the first position that is wrong.
  std::vector<std::string> mismatches;
  /// Inputs that a kernel clamps, but that their author cannot have meant.
  std::vector<std::string> inputFaults;

  double outTolerance() const { return std::max(2 * plainError, outRounding); }
  bool passed() const { return mismatches.empty() && inputFaults.empty(); }
};

CheckReport check(const Call &call, const CheckOptions &options = {});

} // namespace lanewise::reference
