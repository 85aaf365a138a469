// Words and numbers for people.
#pragma once

#include "tools/reference/Check.h"

#include <string>
#include <vector>

namespace lanewise::harness {

/// "a, b, c".
std::string join(const std::vector<std::string> &words, const char *separator = ", ");

/// "1 entry", "2 entries".
std::string counted(int64_t count, const char *one, const char *many);

/// To three significant digits.
std::string rounded(double value);

/// With a decimal prefix: "1.25 ms" or "798 TFLOP/s".
std::string withUnit(double value, const std::string &unit);

/// Prints each cause of a failed check to standard error.
void printFailures(const std::string &origin, const reference::CheckReport &report);

} // namespace lanewise::harness
