#pragma once

#include "compiler/Frontend/Mod.h"

#include "mlir/IR/Builders.h"

namespace lanewise::frontend {

/// Fills `region` with the conjunction of `mods`, of which only a mask has more than one. With none
/// it stays empty. Throws Error.
void importRegion(mlir::Region &region, const lw::ModForm &form, llvm::ArrayRef<ModText> mods,
                  const Spec &spec);

} // namespace lanewise::frontend
