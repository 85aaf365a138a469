#include "compiler/Frontend/Json.h"

#include "dialects/Lw/Limits.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <set>
#include <sstream>

namespace lanewise::frontend {
namespace {

using Json = nlohmann::json;

/// The library's explanation, without its error number, its position or the raw input it quotes.
std::string causeOf(const Json::exception &error) {
  if (dynamic_cast<const Json::out_of_range *>(&error) != nullptr)
    return "this number is too large";
  const std::string text = error.what();
  const size_t dash = text.find(" - ");
  const std::string cause = dash == std::string::npos ? text : text.substr(dash + 3);
  const size_t quoted = cause.find("; last read:");
  if (quoted != std::string::npos && cause.ends_with("; expected end of input"))
    return "text follows the end of the document";
  return cause.substr(0, quoted);
}

/// A first pass that throws at the first fault, while its place in the text is known.
class Validator final : public Json::json_sax_t {
public:
  explicit Validator(const SourceText &source) : source(source), stream(std::string(source.text)) {}

  void run() { Json::sax_parse(stream, this); }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool string(string_t &) override { return true; }
  bool binary(binary_t &) override { return true; }
  bool start_object(size_t) override { return open(); }
  bool start_array(size_t) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  /// The library reads an integer that is too long as a float, which would change a scalar's type.
  bool number_float(number_float_t, const string_t &text) override {
    if (text.find_first_not_of("-0123456789") != std::string::npos)
      return true;
    const size_t begin = source.text.substr(0, consumed()).rfind(text);
    source.fail({begin, begin + text.size()}, "this integer does not fit 64 signed bits");
  }

  bool key(string_t &name) override {
    if (keys.back().insert(name).second)
      return true;
    const size_t end = consumed();
    source.fail({source.text.rfind('"', end - 2), end}, "duplicate key " + quote(name));
  }

  bool parse_error(size_t read, const std::string &, const Json::exception &error) override {
    source.fail({read - 1, read}, "malformed JSON: " + causeOf(error));
  }

private:
  size_t consumed() {
    return static_cast<size_t>(stream.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
  }

  bool open() {
    if (keys.size() == maxJsonNesting)
      source.fail({consumed() - 1, consumed()},
                  "the JSON is nested more than " + std::to_string(maxJsonNesting) + " deep");
    keys.emplace_back();
    return true;
  }

  bool close() {
    keys.pop_back();
    return true;
  }

  const SourceText &source;
  std::istringstream stream;
  std::vector<std::set<std::string>> keys; ///< Of each open object or array.
};

std::string describe(const Json &value) {
  if (value.is_object())
    return "an object";
  if (value.is_array())
    return "a list of " + std::to_string(value.size());
  return value.is_string() ? "the string " + quote(value.get<std::string>()) : value.dump();
}

std::string listOf(std::span<const std::string_view> words) {
  std::string list;
  for (const std::string_view &word : words) {
    if (!list.empty())
      list += &word == &words.back() ? " or " : ", ";
    list += quote(word);
  }
  return list;
}

} // namespace

Json parseJson(std::string_view text, std::string_view origin) {
  if (text.size() > maxJsonBytes)
    throw badInput(std::string(origin) + ": the spec has " + std::to_string(text.size()) +
                   " bytes; the limit is " + std::to_string(maxJsonBytes));
  constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(byteOrderMark))
    text.remove_prefix(byteOrderMark.size());
  const SourceText source{std::string(origin), text};
  // The library would take a NUL for the end of the text.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos)
    source.fail({nul, nul + 1}, "malformed JSON: a NUL byte; a spec must be UTF-8 text");
  Validator(source).run();
  return Json::parse(text);
}

void JsonField::fail(const std::string &message) const {
  throw badInput(std::string(origin) + ": " + (path.empty() ? "" : path + ": ") + message);
}

void JsonField::failWanting(std::string_view wanted) const {
  fail(std::string(path.empty() ? "a spec must be " : "must be ") + std::string(wanted) +
       ", but is " + describe(*value));
}

bool JsonField::boolean() const {
  if (!value->is_boolean())
    failWanting("true or false");
  return value->get<bool>();
}

const std::string &JsonField::string() const {
  if (!value->is_string())
    failWanting("a string");
  return value->get_ref<const std::string &>();
}

double JsonField::real() const {
  if (!value->is_number() || !std::isfinite(value->get<float>()))
    failWanting("a number that is finite in float32");
  return value->get<double>();
}

std::optional<int64_t> JsonField::wholeNumber() const {
  if (value->is_number_float()) {
    const auto number = value->get<double>();
    if (number != std::floor(number) || std::abs(number) >= 0x1p63)
      return std::nullopt;
  } else if (!value->is_number() ||
             (value->is_number_unsigned() && !std::in_range<int64_t>(value->get<uint64_t>()))) {
    return std::nullopt;
  }
  return value->get<int64_t>();
}

int64_t JsonField::integer(int64_t least, int64_t most) const {
  const std::optional<int64_t> number = wholeNumber();
  if (!number || *number < least || *number > most)
    failWanting("an integer from " + std::to_string(least) + " to " + std::to_string(most));
  return *number;
}

void JsonField::failChoosing(std::span<const std::string_view> choices) const {
  if (!value->is_string())
    failWanting(listOf(choices));
  fail("must be " + listOf(choices) + ", but is " + quote(string()) +
       didYouMean(string(), choices));
}

void JsonField::requireOneOf(std::span<const std::string_view> choices) const {
  if (!value->is_string() || !lw::isAmong(string(), choices))
    failChoosing(choices);
}

std::vector<JsonField> JsonField::elements() const {
  if (!value->is_array())
    failWanting("a list");
  std::vector<JsonField> result;
  for (const Json &element : *value)
    result.emplace_back(element, origin, path + "[" + std::to_string(result.size()) + "]");
  return result;
}

JsonField JsonField::member(const std::string &key) const {
  return {value->at(key), origin, path.empty() ? key : path + "." + key};
}

std::vector<std::pair<std::string, JsonField>> JsonField::members() const {
  if (!value->is_object())
    failWanting("an object");
  std::vector<std::pair<std::string, JsonField>> result;
  for (const auto &item : value->items())
    result.emplace_back(item.key(), member(item.key()));
  return result;
}

void JsonField::allowKeys(std::span<const std::string_view> keys) const {
  for (const auto &[key, field] : members()) {
    if (lw::isAmong(key, keys))
      continue;
    const std::string hint = didYouMean(key, keys);
    fail("unknown key " + quote(key) + (hint.empty() ? "; expected " + listOf(keys) : hint));
  }
}

std::optional<JsonField> JsonField::find(const std::string &key) const {
  if (!value->is_object())
    failWanting("an object");
  if (!value->contains(key) || value->at(key).is_null())
    return std::nullopt;
  return member(key);
}

JsonField JsonField::require(const std::string &key) const {
  std::optional<JsonField> field = find(key);
  if (!field)
    fail("missing key " + quote(key));
  return *std::move(field);
}

} // namespace lanewise::frontend
