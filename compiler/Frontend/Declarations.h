// The keys whose values are objects: the tensors and scalars that mods read, and the example.
#pragma once

#include "compiler/Frontend/Json.h"
#include "templates/Kit/Spec/Spec.h"

namespace lanewise::frontend {

// Each reader throws Error.
DType readDType(const JsonField &field, std::span<const std::string_view> allowed);
void readAuxTensors(const JsonField &field, Spec &spec);
/// Follows `readAuxTensors`.
void readScalars(const JsonField &field, Spec &spec);
/// It may give any of `sizes`.
void readExample(const JsonField &field, std::span<const std::string_view> sizes, Spec &spec);

void writeDeclarations(const Spec &spec, nlohmann::json &json);

} // namespace lanewise::frontend
