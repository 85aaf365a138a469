#include "tests/simulator/Ir.h"

#include "tests/simulator/Fault.h"

#include <algorithm>
#include <unordered_map>

namespace lanewise::simulator {
namespace {

using Text = std::string_view;

Text trim(Text text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// Where the first of `stops` is outside brackets, or the text's size.
size_t findOutside(Text text, Text stops) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (depth == 0 && stops.find(text[i]) != Text::npos)
      return i;
    depth += int(Text("<([{").find(text[i]) != Text::npos);
    depth -= int(Text(">)]}").find(text[i]) != Text::npos);
  }
  return text.size();
}

/// What the first pair of parentheses holds.
Text parenthesised(Text text) {
  text.remove_prefix(text.find('(') + 1);
  return text.substr(0, findOutside(text, ")"));
}

int64_t toInteger(Text text) {
  if (text == "true" || text == "false")
    return int64_t{text == "true"};
  return std::stoll(std::string(text));
}

/// The generic form has one op, block header or region boundary on each line.
class Parser {
public:
  explicit Parser(Text text) : rest(text) {}

  Region kernel() {
    while (!current.starts_with("\"func.func\""))
      advance();
    return region();
  }

private:
  void advance() {
    if (rest.empty())
      fault("the kernel's IR ends early");
    const size_t end = std::min(rest.find('\n'), rest.size());
    current = trim(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
    ++line;
  }

  Value define(const std::string &name, Text type) {
    return values[name] = {nextId++, parseType(type)};
  }

  /// Stops on the line that closes the region.
  Region region() {
    Region parsed;
    for (advance(); !current.starts_with('}'); advance()) {
      if (current.starts_with('^')) {
        if (current.find('(') != Text::npos)
          for (const Text argument : splitList(parenthesised(current))) {
            const size_t colon = argument.find(':');
            parsed.arguments.push_back(
                define(std::string(argument.substr(0, colon)), argument.substr(colon + 2)));
          }
      } else if (!current.empty()) {
        parsed.ops.push_back(op());
      }
    }
    return parsed;
  }

  Op op() {
    const size_t open = current.find('"'), close = current.find('"', open + 1);
    if (close == Text::npos)
      fault("line ", line, " of the kernel's IR is not an op in the generic form");
    const std::string result(current.substr(0, current.find_first_of(": ")));
    Op parsed{.name = std::string(current.substr(open + 1, close - open - 1)), .line = line};
    for (const Text name : splitList(parenthesised(current))) {
      const auto found = values.find(std::string(name));
      if (found == values.end())
        fault("line ", line, " of the kernel's IR uses ", name, ", which is not defined");
      parsed.operands.push_back(found->second);
    }
    parsed.attributes = current.substr(current.find(')'));
    while (current.ends_with('{'))
      parsed.regions.push_back(region());

    const Text returned = current.substr(current.rfind(" -> ") + 4);
    const auto types = splitList(returned.starts_with('(') ? parenthesised(returned) : returned);
    for (size_t i = 0; i < types.size(); ++i)
      parsed.results.push_back(define(types.size() > 1 ? join(result, "#", i) : result, types[i]));
    return parsed;
  }

  Text rest, current;
  int line = 0, nextId = 0;
  std::unordered_map<std::string, Value> values;
};

} // namespace

std::vector<Text> splitList(Text text) {
  std::vector<Text> items;
  while (!trim(text).empty()) {
    const size_t end = findOutside(text, ",");
    items.push_back(trim(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return items;
}

Type parseType(Text text) {
  using enum Type::Kind;
  if (text.starts_with("vector<")) {
    const size_t cross = text.find('x');
    Type type = parseType(text.substr(cross + 1, text.size() - cross - 2));
    type.count = int(toInteger(text.substr(7)));
    return type;
  }
  static const std::unordered_map<Text, Type> named = {{"f8E4M3FN", {E4M3, 8}}, {"f16", {F16, 16}},
                                                       {"bf16", {BF16, 16}},    {"f32", {F32, 32}},
                                                       {"f64", {F64, 64}},      {"index", {}}};
  if (const auto found = named.find(text); found != named.end())
    return found->second;
  if (text.starts_with("!tile."))
    return {};
  if (!text.starts_with('i'))
    fault("the model has no type '", text, "'");
  return {Integer, int(toInteger(text.substr(1)))};
}

Text Op::attribute(Text key) const {
  for (const char *before : {"{", ", "})
    if (const size_t at = attributes.find(join(before, key, " = ")); at != Text::npos) {
      const Text value = Text(attributes).substr(attributes.find('=', at) + 2);
      return trim(value.substr(0, findOutside(value, ",:}")));
    }
  return {};
}

int64_t Op::integer(Text key) const {
  if (attribute(key).empty())
    fault(name, " has no attribute '", key, "'");
  return toInteger(attribute(key));
}

std::vector<int64_t> Op::integers(Text key) const {
  const Text text = attribute(key);
  std::vector<int64_t> numbers;
  if (const size_t start = text.find_first_of(":["); start != Text::npos)
    for (const Text item : splitList(text.substr(start + 1, text.size() - start - 2)))
      numbers.push_back(toInteger(item));
  return numbers;
}

Region parseKernel(Text text) { return Parser(text).kernel(); }

} // namespace lanewise::simulator
