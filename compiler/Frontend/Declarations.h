// The keys of any op that has mods: the mods, and the tensors and scalars that they read.
#pragma once

#include "compiler/Frontend/Json.h"
#include "compiler/Frontend/Mod.h"

namespace lanewise::frontend {

/// `aux` and `scalars`. Throws Error.
void readDeclarations(const JsonField &root, const lw::OpNames &taken, Spec &spec);
void writeDeclarations(const Spec &spec, nlohmann::json &json);

/// A mod's text, checked against the declarations in `spec`; empty if absent. Throws Error.
std::string readMod(const JsonField &root, ModKind kind, const Spec &spec);
void writeMod(ModKind kind, const std::string &text, nlohmann::json &json);

} // namespace lanewise::frontend
