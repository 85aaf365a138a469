#include "compiler/Frontend/Keys.h"

#include "dialects/Lw/Limits.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace lanewise::frontend {
namespace {

/// By Layout.
constexpr auto layouts = std::to_array<std::string_view>({"bhsd", "bshd", "packed"});

int readHeadDim(const JsonField &field) {
  const std::optional<int64_t> dim = field.wholeNumber();
  if (!dim || !lw::isHeadDim(*dim))
    field.failWanting(lw::headDimRule);
  return static_cast<int>(*dim);
}

} // namespace

DType readDType(const JsonField &field, std::span<const std::string_view> allowed) {
  const std::optional<DType> dtype =
      parseDType(field.json().is_string() ? field.string() : std::string());
  if (!dtype || !lw::isAmong(nameOf(*dtype), allowed))
    field.failChoosing(allowed);
  return *dtype;
}

void readRows(const JsonField &root, Spec &spec) {
  spec.kvDType = spec.dtype = readDType(root.require("dtype"), floatDTypes);
  spec.vHeadDim = spec.headDim = readHeadDim(root.require("head_dim"));
}

void writeRows(const Spec &spec, nlohmann::json &json) {
  json["dtype"] = nameOf(spec.dtype);
  json["head_dim"] = spec.headDim;
}

void readCache(const JsonField &root, Spec &spec) {
  if (const auto vHeadDim = root.find("v_head_dim"))
    spec.vHeadDim = readHeadDim(*vHeadDim);
  if (const auto layout = root.find("layout")) {
    layout->requireOneOf(layouts);
    spec.layout =
        static_cast<Layout>(std::ranges::find(layouts, layout->string()) - layouts.begin());
  }
  if (const auto pageSize = root.find("page_size"))
    spec.pageSize = static_cast<int>(pageSize->integer(1, lw::maxPageSize));
  if (const auto kvDType = root.find("kv_dtype"))
    spec.kvDType = readDType(*kvDType, std::array{nameOf(spec.dtype), nameOf(DType::F8E4M3)});
}

void writeCache(const Spec &spec, nlohmann::json &json) {
  json["v_head_dim"] = spec.vHeadDim;
  json["layout"] = layouts.at(static_cast<size_t>(spec.layout));
  json["page_size"] = spec.pageSize ? nlohmann::json(*spec.pageSize) : nlohmann::json();
  json["kv_dtype"] = nameOf(spec.kvDType);
}

std::string readScalarName(const JsonField &field, const Spec &spec, bool isFloat) {
  if (!field.json().is_string())
    return "";
  const auto found = spec.scalars.find(field.string());
  if (found == spec.scalars.end())
    field.failWanting("a number, or the name of one of the spec's scalars");
  if (std::holds_alternative<double>(found->second) != isFloat)
    field.fail("the scalar " + quote(found->first) + " must have a default that is " +
               (isFloat ? "a float, such as 1.0" : "an integer"));
  return found->first;
}

void readScale(const JsonField &root, const std::string &key, Spec &spec) {
  spec.scale = 1 / std::sqrt(spec.headDim);
  if (const auto field = root.find(key)) {
    spec.scaleScalar = readScalarName(*field, spec, /*isFloat=*/true);
    if (spec.scaleScalar.empty())
      spec.scale = field->real();
  }
}

void writeScale(const Spec &spec, const std::string &key, nlohmann::json &json) {
  json[key] =
      spec.scaleScalar.empty() ? nlohmann::json(spec.scale) : nlohmann::json(spec.scaleScalar);
}

void readExample(const JsonField &root, std::span<const std::string_view> sizes, Spec &spec) {
  const auto field = root.find("example");
  if (!field)
    return;
  field->allowKeys(sizes);
  std::map<std::string, int64_t> &example = spec.example;
  for (const auto &[key, size] : field->members()) {
    const bool positive = key.ends_with("heads") || key == "groups" || key.ends_with("page_size");
    example[key] = size.integer(positive ? 1 : 0, key.starts_with("has_") ? 1 : lw::maxExtent);
  }
  for (const auto &[many, few] : {std::pair("q_heads", "kv_heads"), std::pair("heads", "groups")})
    if (example.contains(many) && example.contains(few) && example[many] % example[few] != 0)
      field->fail(many + (" (" + std::to_string(example[many])) + ") must be a multiple of " + few +
                  " (" + std::to_string(example[few]) + ")");
}

} // namespace lanewise::frontend
