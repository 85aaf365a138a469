#pragma once

#include "tools/lanewise/Flags.h"

namespace lanewise::cli {

/// The tensors of `--inputs` that the spec takes. If `onlyElementsOf` names any, the others are
/// left in the file, and only their shapes are given.
harness::Tensors readInputs(const Spec &spec, const Settings &settings, const std::string &path,
                            const std::vector<std::string> &onlyElementsOf = {});

} // namespace lanewise::cli
