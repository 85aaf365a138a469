#include "compiler/Frontend/Declarations.h"

#include <nlohmann/json.hpp>

#include <charconv>
#include <limits>

namespace lanewise::frontend {
namespace {

using Json = nlohmann::json;

constexpr auto auxDTypes = std::to_array<std::string_view>(
    {"bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"});
constexpr auto auxKeys =
    std::to_array<std::string_view>({"dtype", "shape", "strides", "offset", "strict"});

Extent readExtent(const JsonField &field, int64_t least, int64_t most) {
  if (field.json().is_number())
    return {field.integer(least, most), true};
  if (field.json() == "?")
    return {1, false};
  if (field.json().is_string() && field.string().starts_with("?*")) {
    const char *end = field.string().data() + field.string().size();
    int64_t factor = 0;
    if (std::from_chars(field.string().data() + 2, end, factor).ptr == end && factor >= 1 &&
        factor <= most)
      return {factor, false};
  }
  field.failWanting(R"(an integer, "?", or "?*N" with N from 1 to )" + std::to_string(most));
}

std::vector<Extent> readShape(const JsonField &field) {
  const std::vector<JsonField> sizes = field.elements();
  if (sizes.empty() || sizes.size() > lw::maxAuxRank)
    field.failWanting("a list of 1 to " + std::to_string(lw::maxAuxRank) + " sizes");
  std::vector<Extent> shape;
  int64_t room = lw::maxElements;
  for (const JsonField &size : sizes) {
    shape.push_back(readExtent(size, 1, lw::maxExtent));
    room /= shape.back().value;
  }
  if (room == 0)
    field.fail("has more than " + std::to_string(lw::maxElements) + " elements");
  return shape;
}

AuxSpec readAux(const JsonField &field) {
  field.allowKeys(auxKeys);
  AuxSpec aux{readDType(field.require("dtype"), auxDTypes), readShape(field.require("shape"))};
  if (const auto strides = field.find("strides")) {
    aux.strides.emplace();
    for (const JsonField &stride : strides->elements())
      aux.strides->push_back(readExtent(stride, 0, lw::maxElements));
    if (aux.strides->size() != aux.shape.size())
      strides->failWanting("a list of " + std::to_string(aux.shape.size()) + ", as the shape is");
  }
  if (const auto offset = field.find("offset"))
    aux.offset = readExtent(*offset, 0, lw::maxElements);
  if (const auto strict = field.find("strict"))
    aux.strict = strict->boolean();
  return aux;
}

Number readScalar(const JsonField &field) {
  if (!field.json().is_number_integer())
    return field.real();
  return field.integer(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
}

/// The members of `aux` or `scalars`, with their number and names checked.
auto declarationsIn(const JsonField &field, size_t most, const Spec &spec) {
  auto members = field.members();
  if (members.size() > most)
    field.fail("has " + std::to_string(members.size()) + " entries; the limit is " +
               std::to_string(most));
  for (const auto &[name, member] : members)
    if (const auto fault = lw::faultOfName(name, *spec.op->mods))
      field.fail("the name " + quote(name) + " " + *fault);
  return members;
}

Json toJson(const Extent &extent) {
  if (extent.exact)
    return extent.value;
  return extent.value == 1 ? "?" : "?*" + std::to_string(extent.value);
}

Json toJson(const std::vector<Extent> &extents) {
  Json list = Json::array();
  for (const Extent &extent : extents)
    list.push_back(toJson(extent));
  return list;
}

Json toJson(const AuxSpec &aux) {
  Json json = {{"dtype", nameOf(aux.dtype)},
               {"shape", toJson(aux.shape)},
               {"strides", aux.strides ? toJson(*aux.strides) : Json()},
               {"offset", toJson(aux.offset)}};
  if (aux.strict) // A bundle is searched by this text, so a default adds nothing to it.
    json["strict"] = true;
  return json;
}

} // namespace

DType readDType(const JsonField &field, std::span<const std::string_view> allowed) {
  const std::optional<DType> dtype =
      parseDType(field.json().is_string() ? field.string() : std::string());
  if (!dtype || !lw::isAmong(nameOf(*dtype), allowed))
    field.failChoosing(allowed);
  return *dtype;
}

void readAuxTensors(const JsonField &field, Spec &spec) {
  for (const auto &[name, tensor] : declarationsIn(field, lw::maxAuxTensors, spec))
    spec.aux[name] = readAux(tensor);
}

void readScalars(const JsonField &field, Spec &spec) {
  for (const auto &[name, scalar] : declarationsIn(field, lw::maxScalars, spec)) {
    if (spec.aux.contains(name))
      field.fail("the name " + quote(name) + " is also that of an aux tensor");
    spec.scalars[name] = readScalar(scalar);
  }
}

void readExample(const JsonField &field, std::span<const std::string_view> sizes, Spec &spec) {
  field.allowKeys(sizes);
  std::map<std::string, int64_t> &example = spec.example;
  for (const auto &[key, size] : field.members()) {
    const bool positive = key.ends_with("heads") || key == "groups" || key.ends_with("page_size");
    example[key] = size.integer(positive ? 1 : 0, key.starts_with("has_") ? 1 : lw::maxExtent);
  }
  for (const auto &[many, few] : {std::pair("q_heads", "kv_heads"), std::pair("heads", "groups")})
    if (example.contains(many) && example.contains(few) && example[many] % example[few] != 0)
      field.fail(many + (" (" + std::to_string(example[many])) + ") must be a multiple of " + few +
                 " (" + std::to_string(example[few]) + ")");
}

void writeDeclarations(const Spec &spec, Json &json) {
  for (const auto &[name, aux] : spec.aux)
    json["aux"][name] = toJson(aux);
  for (const auto &[name, fallback] : spec.scalars)
    json["scalars"][name] = std::visit([](auto value) { return Json(value); }, fallback);
}

} // namespace lanewise::frontend
