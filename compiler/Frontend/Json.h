// Strict reading of JSON, with errors that say where.
#pragma once

#include "compiler/Frontend/Diagnostic.h"

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lanewise::frontend {

constexpr size_t maxJsonBytes = size_t{256} << 10U;
constexpr size_t maxJsonNesting = 16;

/// Refuses malformed text, duplicate keys and what is beyond the limits. Throws Error.
nlohmann::json parseJson(std::string_view text, std::string_view origin);

/// A value in a document. Its readers throw "origin: aux.bias.shape[1]: ..." on a wrong one.
class JsonField {
public:
  JsonField(const nlohmann::json &value, std::string_view origin, std::string path = "")
      : value(&value), origin(origin), path(std::move(path)) {}

  [[nodiscard]] const nlohmann::json &json() const { return *value; }

  [[noreturn]] void fail(const std::string &message) const;
  /// Fails with "must be `wanted`, but is" and the value.
  [[noreturn]] void failWanting(std::string_view wanted) const;
  [[noreturn]] void failChoosing(std::span<const std::string_view> choices) const;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] const std::string &string() const;
  /// A number that is finite in float32.
  [[nodiscard]] double real() const;
  /// Nothing unless this is a whole number that fits; 128.0 is one.
  [[nodiscard]] std::optional<int64_t> wholeNumber() const;
  [[nodiscard]] int64_t integer(int64_t least, int64_t most) const;
  void requireOneOf(std::span<const std::string_view> choices) const;

  [[nodiscard]] std::vector<JsonField> elements() const;
  [[nodiscard]] std::vector<std::pair<std::string, JsonField>> members() const;
  /// Requires an object with no key but these.
  void allowKeys(std::span<const std::string_view> keys) const;
  /// Nothing for a key that is absent or null.
  [[nodiscard]] std::optional<JsonField> find(const std::string &key) const;
  [[nodiscard]] JsonField require(const std::string &key) const;

private:
  [[nodiscard]] JsonField member(const std::string &key) const;

  const nlohmann::json *value;
  std::string_view origin;
  std::string path;
};

} // namespace lanewise::frontend
