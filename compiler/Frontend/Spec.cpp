#include "compiler/Frontend/Spec.h"

#include "compiler/Frontend/Ops/OpForm.h"
#include "dialects/Lw/Limits.h"

#include <nlohmann/json.hpp>

namespace lanewise {
namespace {

using frontend::JsonField;
using frontend::OpForm;
using frontend::quote;

constexpr std::array forms{&frontend::attentionForm, &frontend::appendForm,
                           &frontend::mergeForm,     &frontend::stateUpdateForm,
                           &frontend::sparseMlaForm, &frontend::sparseMlaPlanForm};

const OpForm &formOf(Op op) { return **std::ranges::find(forms, op, &OpForm::op); }

const OpForm &formNamed(const JsonField &field) {
  const std::string name = field.json().is_string() ? field.string() : "";
  std::vector<std::string_view> names;
  for (const OpForm *form : forms) {
    if (form->name == name)
      return *form;
    names.push_back(form->name);
  }
  field.failChoosing(names);
}

/// Another op's key is no misspelling, so its error says whose it is.
void checkKeys(const JsonField &root, const OpForm &form) {
  for (const auto &[key, field] : root.members())
    for (const OpForm *other : forms)
      if (!lw::isAmong(key, form.keys) && lw::isAmong(key, other->keys))
        root.fail("the key " + quote(key) + " belongs to op " + quote(other->name) + ", not to " +
                  quote(form.name));
  root.allowKeys(form.keys);
}

} // namespace

std::string_view nameOf(Op op) { return formOf(op).name; }

Spec parseSpec(std::string_view json, std::string_view origin) {
  const nlohmann::json document = frontend::parseJson(json, origin);
  const JsonField root(document, origin);
  const OpForm &form = formNamed(root.require("op"));
  checkKeys(root, form);
  Spec spec{.origin = std::string(origin), .op = form.op};
  form.read(root, spec);
  return spec;
}

// The normal form is itself a spec: JSON with sorted keys and every default written out.
std::string normalise(const Spec &spec) {
  const OpForm &form = formOf(spec.op);
  nlohmann::json json = {{"op", form.name}};
  form.write(spec, json);
  // A spec built in C++ may hold bytes that are not UTF-8, but a valid one only in a comment.
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

} // namespace lanewise
