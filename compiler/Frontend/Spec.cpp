// Reads and writes the spec of any op, from the op's table of keys.
#include "compiler/Frontend/Spec.h"

#include "compiler/Frontend/Declarations.h"
#include "compiler/Frontend/Mod.h"
#include "templates/Ops.h"

#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <sstream>

namespace lanewise {
namespace {

using frontend::JsonField;
using frontend::quote;
using Json = nlohmann::json;
using Type = KeyForm::Type;

const OpForm &formNamed(const JsonField &field) {
  const std::string name = field.json().is_string() ? field.string() : "";
  std::vector<std::string_view> names;
  for (const OpForm *form : allOps()) {
    if (form->name == name)
      return *form;
    names.push_back(form->name);
  }
  field.failChoosing(names);
}

std::vector<std::string_view> keysOf(const OpForm &form) {
  std::vector<std::string_view> names = {"op"};
  for (const KeyForm *key : form.keys)
    if (key->name != names.back())
      names.push_back(key->name);
  return names;
}

/// Another op's key is no misspelling, so its error says whose it is.
void checkKeys(const JsonField &root, const OpForm &form) {
  const std::vector<std::string_view> own = keysOf(form);
  for (const auto &[key, field] : root.members())
    for (const OpForm *other : allOps())
      if (!lw::isAmong(key, own) && lw::isAmong(key, keysOf(*other)))
        root.fail("the key " + quote(key) + " belongs to op " + quote(other->name) + ", not to " +
                  quote(form.name));
  root.allowKeys(own);
}

KeyValue readInteger(const JsonField &field, const KeyForm &key, const Spec &spec) {
  if (!key.accepts)
    return field.integer(1, key.most);
  const std::optional<int64_t> value = field.wholeNumber();
  if (!value || !key.accepts(*value, spec))
    field.failWanting(key.rule);
  return *value;
}

KeyValue readDType(const JsonField &field, const KeyForm &key, const Spec &spec) {
  std::vector<std::string_view> allowed(key.choices.begin(), key.choices.end());
  if (key.fallback)
    if (const auto usual = nameOf(static_cast<DType>(std::get<int64_t>(key.fallback(spec))));
        !lw::isAmong(usual, allowed))
      allowed.insert(allowed.begin(), usual);
  return static_cast<int64_t>(frontend::readDType(field, allowed));
}

KeyValue readScalarName(const JsonField &field, const Spec &spec, bool isFloat) {
  const auto found = spec.scalars.find(field.string());
  if (found == spec.scalars.end())
    field.failWanting("a number, or the name of one of the spec's scalars");
  if (std::holds_alternative<double>(found->second) != isFloat)
    field.fail("the scalar " + quote(found->first) + " must have a default that is " +
               (isFloat ? "a float, such as 1.0" : "an integer"));
  return found->first;
}

/// A side that reaches past the longest sequence is open.
KeyValue readSide(const JsonField &whole, const KeyForm &key, const Spec &spec) {
  const bool listed = key.place >= 0;
  if (listed && (!whole.json().is_array() || whole.json().size() != 2))
    whole.failWanting("[left, right]");
  const JsonField field = listed ? whole.elements()[key.place] : whole;
  if (field.json().is_null())
    return {};
  if (field.json().is_string())
    return readScalarName(field, spec, /*isFloat=*/false);
  const std::optional<int64_t> reach = field.wholeNumber();
  if (!reach || *reach < (listed ? 0 : -1))
    field.failWanting(listed ? "an integer from 0, or null for an open side"
                             : "an integer from 0, or -1 for an open side");
  return *reach >= 0 && *reach < lw::maxExtent ? KeyValue(*reach) : KeyValue();
}

KeyValue readTensorNames(const JsonField &field, const Spec &spec) {
  if (!field.json().is_array())
    field.failWanting("a list of names of aux tensors");
  std::set<std::string> names;
  for (const JsonField &name : field.elements()) {
    if (!spec.aux.contains(name.string()))
      name.failWanting("the name of one of the spec's aux tensors");
    names.insert(name.string() + ",");
  }
  return names.empty() ? KeyValue() : std::accumulate(names.begin(), names.end(), std::string());
}

KeyValue read(const JsonField &field, const KeyForm &key, Spec &spec) {
  switch (key.type) {
  case Type::Flag:
    return field.boolean();
  case Type::Integer:
    return readInteger(field, key, spec);
  case Type::Choice:
    field.requireOneOf(key.choices);
    return std::ranges::find(key.choices, field.string()) - key.choices.begin();
  case Type::DType:
    return readDType(field, key, spec);
  case Type::Scale:
    return field.json().is_string() ? readScalarName(field, spec, /*isFloat=*/true) : field.real();
  case Type::Side:
    return readSide(field, key, spec);
  case Type::Mod:
    frontend::parseMod(field.string(),
                       *std::ranges::find(spec.op->mods->forms, key.name, &lw::ModForm::key), spec);
    return field.string();
  case Type::Tensors:
    return readTensorNames(field, spec);
  case Type::Aux:
    frontend::readAuxTensors(field, spec);
    break;
  case Type::Scalars:
    frontend::readScalars(field, spec);
    break;
  case Type::Example:
    frontend::readExample(field, key.choices, spec);
  }
  return {};
}

Json toJson(const KeyValue &value, const KeyForm &key) {
  if (const auto *list = std::get_if<std::string>(&value); list && key.type == Type::Tensors) {
    Json names;
    std::istringstream stream(*list);
    for (std::string name; std::getline(stream, name, ',');)
      names.push_back(name);
    return names;
  }
  if (const auto *integer = std::get_if<int64_t>(&value)) {
    if (key.type == Type::Choice)
      return key.choices[*integer];
    if (key.type == Type::DType)
      return nameOf(static_cast<DType>(*integer));
  }
  return std::visit(
      [&]<typename Held>(const Held &held) {
        if constexpr (std::is_same_v<Held, std::monostate>)
          return key.type == Type::Side && key.place < 0 ? Json(-1) : Json();
        else
          return Json(held);
      },
      value);
}

} // namespace

Spec parseSpec(std::string_view json, std::string_view origin) {
  const Json document = frontend::parseJson(json, origin);
  const JsonField root(document, origin);
  const OpForm &form = formNamed(root.require("op"));
  checkKeys(root, form);
  Spec spec{.origin = std::string(origin), .op = &form};
  for (const KeyForm *key : form.keys) {
    const std::string name(key->name);
    const std::optional<JsonField> field = key->fallback ? root.find(name) : root.require(name);
    spec.set(*key, field ? read(*field, *key, spec) : key->fallback(spec));
  }
  if (const auto fault = form.settle ? form.settle(spec) : std::nullopt)
    (fault->key.empty() ? root : root.require(fault->key)).fail(fault->message);
  return spec;
}

// The normal form is itself a spec: JSON with sorted keys and every default written out.
std::string normalise(const Spec &spec) {
  Json json = {{"op", spec.op->name}};
  for (const KeyForm *key : spec.op->keys) {
    if (key->type >= Type::Aux)
      continue;
    Json &place = json[std::string(key->name)];
    (key->place < 0 ? place : place[key->place]) = toJson(spec.stated(*key), *key);
  }
  frontend::writeDeclarations(spec, json);
  // A spec built in C++ may hold bytes that are not UTF-8, but a valid one only in a comment.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

} // namespace lanewise
