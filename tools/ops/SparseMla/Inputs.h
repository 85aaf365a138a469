#pragma once

#include "tools/harness/Inputs.h"
#include "tools/ops/SparseMla/Call.h"

namespace lanewise::harness {

/// A sparse MLA's random inputs, but for its aux tensors. Queries and latents are uniform in
/// [-2, 2], and unused ones NaN. Every row has `qLen` and `kvLen` unless the shape lists lengths.
Tensors randomMlaInputs(const Spec &spec, const Shape &shape, uint64_t seed);

/// The same lengths, with no memory for the rest: queries and latents have no columns, and the
/// lists are only shapes.
Tensors randomMlaOutline(Spec spec, const Shape &shape, uint64_t seed);

} // namespace lanewise::harness
