#include "tools/harness/Text.h"

#include <array>
#include <iostream>
#include <sstream>

namespace lanewise::harness {

std::string join(const std::vector<std::string> &words, const char *separator) {
  std::string text;
  for (const std::string &word : words)
    text += (text.empty() ? "" : separator) + word;
  return text;
}

std::string counted(int64_t count, const char *one, const char *many) {
  return std::to_string(count) + " " + (count == 1 ? one : many);
}

std::string rounded(double value) {
  std::ostringstream text;
  text.precision(3);
  text << value;
  return text.str();
}

std::string withUnit(double value, const std::string &unit) {
  constexpr std::array prefixes = {"n", "u", "m", "", "k", "M", "G", "T", "P"};
  if (value == 0)
    return "0 " + unit;
  size_t prefix = 0;
  for (value *= 1e9; value >= 999.5 && prefix + 1 < prefixes.size(); ++prefix)
    value /= 1000;
  return rounded(value) + " " + prefixes[prefix] + unit;
}

void printFailures(const std::string &origin, const reference::CheckReport &report) {
  for (const auto *causes : {&report.inputFaults, &report.mismatches})
    for (const std::string &cause : *causes)
      std::cerr << origin << ": check failed: " << cause << '\n';
}

} // namespace lanewise::harness
