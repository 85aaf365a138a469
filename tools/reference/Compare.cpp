#include "tools/reference/Compare.h"

#include <cmath>
#include <sstream>

namespace lanewise::reference {
namespace {

std::string toDigits(double value, int digits) {
  std::ostringstream text;
  text.precision(digits);
  text << value;
  return text.str();
}

/// A unit in the last place of an output, and one of its float32 sum. Terms that cancel still
/// round at their own size.
double outRoundingOf(DType dtype, double out, double uncancelled) {
  double stored = out == 0 ? 0 : std::max(epsilonOf(dtype) * std::abs(out), tinyOf(dtype));
  return stored + epsilonOf(DType::F32) * uncancelled;
}

} // namespace

double distance(double got, double want) {
  if (got == want)
    return 0;
  return std::isnan(got - want) ? INFINITY : std::abs(got - want);
}

void RowErrors::add(DType dtype, double got, double want, double plainResult, double uncancelled) {
  out = std::max(out, distance(got, want));
  // What is not finite must not widen the tolerance.
  if (double error = distance(plainResult, want); std::isfinite(error))
    plain = std::max(plain, error);
  if (double error = outRoundingOf(dtype, want, uncancelled); std::isfinite(error))
    rounding = std::max(rounding, error);
}

double lseRounding(size_t terms, double lse) {
  return epsilonOf(DType::F32) * (std::sqrt(terms) + 4 + 2 * std::abs(lse));
}

void summarise(const std::vector<RowErrors> &rows, CheckReport &report) {
  report.measured = true;
  report.rowsChecked = int64_t(rows.size());
  double worstLse = 0;
  for (const RowErrors &row : rows) {
    report.outError = std::max(report.outError, row.out);
    report.plainError = std::max(report.plainError, row.plain);
    report.outRounding = std::max(report.outRounding, row.rounding);
    if (row.lse > 0 && row.lse / row.lseBound > worstLse) {
      worstLse = row.lse / row.lseBound;
      report.lseError = row.lse;
      report.lseBound = row.lseBound;
    }
  }
}

bool noteFault(CheckReport &report, const std::string &fault) {
  if (!fault.empty())
    report.inputFaults.push_back(fault);
  return !fault.empty();
}

std::string toString(double value) { return toDigits(value, 9); }

std::string toString(const Row &row) {
  return "b=" + std::to_string(row.b) + ", h=" + std::to_string(row.h) +
         ", q=" + std::to_string(row.q);
}

std::string describeToken(int64_t b, int64_t t, int64_t h) {
  return "b=" + std::to_string(b) + ", t=" + std::to_string(t) + ", h=" + std::to_string(h);
}

std::string describeElement(const std::string &tensor, const std::string &where,
                            std::optional<size_t> d, double got) {
  return tensor + " at " + where + (d ? ", d=" + std::to_string(*d) : "") + " is " + toString(got);
}

std::string describeWanted(double want, double tolerance) {
  return "; the reference is " + toString(want) + " and the tolerance " + toDigits(tolerance, 3);
}

} // namespace lanewise::reference
