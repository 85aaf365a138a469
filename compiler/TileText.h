// The way in for kernels that are written in the tile dialect. It needs none of LLVM's headers.
#pragma once

#include "compiler/Compiler.h"

namespace lanewise {

struct Target;

/// Compiles the text of a module of variants, as `--emit tile` prints it. With a `stop`, from
/// Thread on, each kernel's `code` is that stage's text. Throws Error.
std::vector<Variant> compileTileText(const std::string &text, const Target &target,
                                     std::optional<Stage> stop = std::nullopt);

} // namespace lanewise
