// What the checks of every op share: errors, tolerances, and the words for a wrong number.
#pragma once

#include "tools/reference/Check.h"

namespace lanewise::reference {

/// Infinite for NaN on either side, so that it never passes.
double distance(double got, double want);

/// What a check keeps of a row: enough to find the first wrong one once the tolerance is known.
struct RowErrors {
  /// Takes in one element of `out`. `uncancelled` is its sum, had the terms one sign.
  void add(DType dtype, double got, double want, double plainResult, double uncancelled);

  double out = 0, plain = 0, rounding = 0;
  double lse = 0, lseBound = 0;
};

/// How far float32 can move the log of a sum of exact `terms`: the sum's random walk, and a few
/// roundings in exp, log and the change of base.
double lseRounding(size_t terms, double lse);

/// Sets a report's errors and tolerances.
void summarise(const std::vector<RowErrors> &rows, CheckReport &report);

/// Adds a fault to the report, unless it is "". Gives whether it did.
bool noteFault(CheckReport &report, const std::string &fault);

/// To the nine digits that tell float32 numbers apart.
std::string toString(double value);
/// "b=1, h=0, q=7".
std::string toString(const Row &row);

/// "b=1, t=0, h=7".
std::string describeToken(int64_t b, int64_t t, int64_t h);

/// "out at b=1, h=0, q=7, d=3 is 0.5".
std::string describeElement(const std::string &tensor, const std::string &where,
                            std::optional<size_t> d, double got);
/// "; the reference is 0.25 and the tolerance 0.001".
std::string describeWanted(double want, double tolerance);

} // namespace lanewise::reference
