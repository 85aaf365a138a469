#pragma once

#include "compiler/Frontend/Mod.h"

#include "mlir/IR/Builders.h"

namespace lanewise::frontend {

/// A mod's text, and the name it has in locations.
struct ModText {
  std::string_view file;
  std::string text;
};

/// Fills `region` with the conjunction of `mods`, of which only a mask has more than one. With none
/// it stays empty. Throws Error.
void importRegion(mlir::Region &region, ModKind kind, llvm::ArrayRef<ModText> mods,
                  const Spec &spec);

} // namespace lanewise::frontend
