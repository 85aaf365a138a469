// How each op's spec is read and written. A new op adds a file here, and a line to Spec.cpp.
#pragma once

#include "compiler/Frontend/Json.h"
#include "compiler/Frontend/Spec.h"

namespace lanewise::frontend {

struct OpForm {
  Op op;
  std::string_view name;
  /// Every key that the op's spec may have.
  std::span<const std::string_view> keys;
  /// Reads all of them but `op`. Throws Error.
  void (*read)(const JsonField &root, Spec &spec);
  /// Writes all that `read` reads but `example`, with every default spelt out.
  void (*write)(const Spec &spec, nlohmann::json &json);
};

extern const OpForm attentionForm, appendForm, mergeForm, stateUpdateForm, sparseMlaForm,
    sparseMlaPlanForm;

} // namespace lanewise::frontend
