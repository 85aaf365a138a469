// What comes of comparing a call's outputs with the float64 reference.
#pragma once

#include "tools/reference/Call.h"

namespace lanewise::reference {

struct CheckOptions {
  /// Attention's rows are sampled once the whole would take more multiply-adds than this. The
  /// default is a few seconds of one core.
  double budget = 5e9;
  uint64_t seed = 0;
};

/// An output's largest error against float64, what was allowed there, and the plain operation's.
struct OutputError {
  std::string name;
  double error = 0, tolerance = 0, plain = 0;
};

struct CheckReport {
  /// Rows that were not sampled are still searched for NaN. None is checked when a fault in the
  /// inputs leaves the result unspecified.
  int64_t rows = 0, rowsChecked = 0;
  /// What was checked, if not rows against float64.
  std::string subject;
  /// Whether the five figures below apply. An append has a bound for each element instead.
  bool measured = false;
  double outError = 0;    ///< The largest, against float64.
  double plainError = 0;  ///< Likewise, of the plain operation in the same dtype.
  double outRounding = 0; ///< One rounding of the output, and one of its float32 sum.
  /// Of the row that is nearest to its bound, or furthest past it.
  double lseError = 0, lseBound = 0;
  std::vector<OutputError> gradients; ///< Those that were compared.
  /// For each output, the first position that is wrong.
  std::vector<std::string> mismatches;
  /// Inputs that a kernel clamps or skips, but that their author cannot have meant. Each starts
  /// with the tensor's name: "block_table[1, 2] is 99, outside the cache's 7 pages".
  std::vector<std::string> inputFaults;

  double outTolerance() const { return std::max(2 * plainError, outRounding); }
  bool passed() const { return mismatches.empty() && inputFaults.empty(); }
};

} // namespace lanewise::reference
