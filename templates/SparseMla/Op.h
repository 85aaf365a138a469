#pragma once

#include "dialects/Lw/Lw.h"
#include "templates/SparseMla/Spec.h"

#include "templates/SparseMla/Enums.h.inc"
#define GET_OP_CLASSES
#include "templates/SparseMla/Op.h.inc"

namespace lanewise::lw {

/// Null for latents of the op's dtype.
inline const QuantisedLatent *quantisedLatentOf(SparseMlaOp op) {
  const std::optional<LatentFormat> format = op.getKvFormat();
  return format ? &quantisedLatents[static_cast<size_t>(*format)] : nullptr;
}

} // namespace lanewise::lw
