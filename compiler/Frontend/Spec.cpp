#include "compiler/Frontend/Spec.h"

#include "compiler/Frontend/Json.h"
#include "compiler/Frontend/Mod.h"
#include "dialects/Lw/Limits.h"

#include <nlohmann/json.hpp>

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

namespace lanewise {
namespace {

using frontend::JsonField;
using frontend::ModKind;
using frontend::quote;

constexpr auto ops = std::to_array<std::string_view>({"attention"});
constexpr auto layouts = std::to_array<std::string_view>({"bhsd", "bshd"});
constexpr auto dtypes = std::to_array<std::string_view>({"f16", "bf16", "f32"});
constexpr auto auxDTypes = std::to_array<std::string_view>(
    {"bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32"});
constexpr auto specKeys = std::to_array<std::string_view>(
    {"op", "dtype", "head_dim", "v_head_dim", "scale", "causal", "window", "layout", "mask_mod",
     "score_mod", "aux", "scalars", "example"});
constexpr auto auxKeys = std::to_array<std::string_view>({"dtype", "shape", "strides", "offset"});
constexpr auto exampleKeys =
    std::to_array<std::string_view>({"batch", "q_heads", "kv_heads", "q_len", "kv_len"});

void refuseUnsupported(const JsonField &root) {
  const auto refuse = [&](const char *key, const char *value) {
    if (const auto field = root.find(key); field && field->json() == value)
      field->fail(quote(value) + " is not supported yet");
  };
  refuse("op", "state_update");
  refuse("op", "sparse_mla");
  refuse("layout", "packed");
  if (const auto pageSize = root.find("page_size"))
    pageSize->fail("paged K and V are not supported yet");
}

DType readDType(const JsonField &field, std::span<const std::string_view> allowed) {
  const std::optional<DType> dtype =
      parseDType(field.json().is_string() ? field.string() : std::string());
  if (!dtype || !lw::isAmong(nameOf(*dtype), allowed))
    field.failChoosing(allowed);
  return *dtype;
}

int readHeadDim(const JsonField &field) {
  const std::optional<int64_t> dim = field.wholeNumber();
  if (!dim || !lw::isHeadDim(*dim))
    field.failWanting(lw::headDimRule);
  return static_cast<int>(*dim);
}

/// A side that reaches past the longest sequence is open.
std::optional<int64_t> readWindowSide(const JsonField &field) {
  if (field.json().is_null())
    return std::nullopt;
  const std::optional<int64_t> reach = field.wholeNumber();
  if (!reach || *reach < 0)
    field.failWanting("an integer from 0, or null for an open side");
  return *reach < lw::maxExtent ? reach : std::nullopt;
}

void readWindow(const JsonField &field, Spec &spec) {
  if (!field.json().is_array() || field.json().size() != 2)
    field.failWanting("[left, right]");
  const std::vector<JsonField> sides = field.elements();
  spec.windowLeft = readWindowSide(sides[0]);
  spec.windowRight = readWindowSide(sides[1]);
}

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
  return aux;
}

Number readScalar(const JsonField &field) {
  if (!field.json().is_number_integer())
    return field.real();
  return field.integer(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
}

/// The members of `aux` or `scalars`, with their number and names checked.
auto declarationsIn(const JsonField &field, size_t most) {
  auto members = field.members();
  if (members.size() > most)
    field.fail("has " + std::to_string(members.size()) + " entries; the limit is " +
               std::to_string(most));
  for (const auto &[name, member] : members)
    if (const auto fault = lw::faultOfName(name))
      field.fail("the name " + quote(name) + " " + *fault);
  return members;
}

void readDeclarations(const JsonField &root, Spec &spec) {
  if (const auto aux = root.find("aux"))
    for (const auto &[name, field] : declarationsIn(*aux, lw::maxAuxTensors))
      spec.aux[name] = readAux(field);
  if (const auto scalars = root.find("scalars")) {
    for (const auto &[name, field] : declarationsIn(*scalars, lw::maxScalars)) {
      if (spec.aux.contains(name))
        scalars->fail("the name " + quote(name) + " is also that of an aux tensor");
      spec.scalars[name] = readScalar(field);
    }
  }
}

std::map<std::string, int64_t> readExample(const JsonField &field) {
  field.allowKeys(exampleKeys);
  std::map<std::string, int64_t> example;
  for (const auto &[key, size] : field.members())
    example[key] = size.integer(key.ends_with("_heads") ? 1 : 0, lw::maxExtent);
  if (example.contains("q_heads") && example.contains("kv_heads") &&
      example["q_heads"] % example["kv_heads"] != 0)
    field.fail("q_heads (" + std::to_string(example["q_heads"]) +
               ") must be a multiple of kv_heads (" + std::to_string(example["kv_heads"]) + ")");
  return example;
}

std::string readMod(const JsonField &root, ModKind kind, const Spec &spec) {
  const auto field = root.find(std::string(keyOf(kind)));
  if (!field)
    return "";
  parseMod(field->string(), kind, spec);
  return field->string();
}

} // namespace

std::string_view nameOf(Op op) {
  return std::to_array<std::string_view>({"attention", "append", "merge"})[static_cast<size_t>(op)];
}

Spec parseSpec(std::string_view json, std::string_view origin) {
  const nlohmann::json document = frontend::parseJson(json, origin);
  const JsonField root(document, origin);
  refuseUnsupported(root);
  root.allowKeys(specKeys);
  root.require("op").requireOneOf(ops);

  Spec spec{.origin = std::string(origin)};
  spec.dtype = readDType(root.require("dtype"), dtypes);
  spec.kvDType = spec.dtype;
  spec.headDim = readHeadDim(root.require("head_dim"));
  const auto vHeadDim = root.find("v_head_dim");
  spec.vHeadDim = vHeadDim ? readHeadDim(*vHeadDim) : spec.headDim;
  const auto scale = root.find("scale");
  spec.scale = scale ? scale->real() : 1 / std::sqrt(spec.headDim);
  if (const auto layout = root.find("layout")) {
    layout->requireOneOf(layouts);
    spec.layout = layout->string() == "bshd" ? Layout::Bshd : Layout::Bhsd;
  }
  if (const auto causal = root.find("causal"))
    spec.causal = causal->boolean();
  if (const auto window = root.find("window"))
    readWindow(*window, spec);
  readDeclarations(root, spec);
  if (const auto example = root.find("example"))
    spec.example = readExample(*example);
  spec.maskMod = readMod(root, ModKind::Mask, spec);
  spec.scoreMod = readMod(root, ModKind::Score, spec);
  return spec;
}

} // namespace lanewise
