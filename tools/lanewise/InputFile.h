#pragma once

#include "tools/lanewise/Flags.h"

namespace lanewise::cli {

/// The tensors of `--inputs` that the spec takes. One that `needsElements` turns down is left in
/// the file, and only its shape is given.
harness::Tensors readInputs(const Spec &spec, const Settings &settings, const std::string &path,
                            const std::function<bool(const std::string &)> &needsElements = {});

} // namespace lanewise::cli
