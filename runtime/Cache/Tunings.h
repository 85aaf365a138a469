// The schedules that `lanewise tune` chose. They lie beside a cache's entries, but unlike those
// they outlast eviction and the compiler that made them. Failures are bad input.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace lanewise {

/// Schedule overrides, by name. Empty for the default schedule.
using Tuning = std::map<std::string, int64_t>;

/// "cols=176,rows=128".
std::string describeTuning(const Tuning &tuning);

/// Each key is that of a kernel with no overrides.
class Tunings {
public:
  /// An empty `directory` holds none.
  explicit Tunings(std::filesystem::path directory) : root(std::move(directory)) {}

  [[nodiscard]] std::filesystem::path pathOf(const std::string &key) const;
  /// In order.
  [[nodiscard]] std::vector<std::string> keys() const;
  /// Empty if none is stored. Throws for one that is damaged, or that others could have changed.
  [[nodiscard]] Tuning find(const std::string &key) const;
  /// Storing an empty one forgets the old one.
  void store(const std::string &key, const Tuning &tuning) const;
  [[nodiscard]] bool has(const std::string &key) const;

private:
  std::filesystem::path root;
};

} // namespace lanewise
