#pragma once

#include "tools/harness/Inputs.h"
#include "tools/ops/SparseMla/Call.h"

namespace lanewise::harness {

/// The arrangement of a sparse MLA's random inputs. With dense queries, `Shape::qLens` gives
/// `seqused_q`.
struct MlaShape {
  int64_t oriPageSize = 128, cmpPageSize = 128;
  bool hasOri = true;
  std::optional<bool> hasCmp = {}; ///< By default, whether `cmp_ratio` is above 1.
  int64_t oriTopk = 0,
          cmpTopk = 0;      ///< 0 for no lists. A list has distinct visible entries, then -1.
  bool topkLengths = false; ///< Whether each list is cut short, at random.
  /// Each is empty, or `seqused_q`, `seqused_cmp_kv` and `cmp_residual_kv`.
  Dims usedQueries = {}, cmpLens = {}, residuals = {};
  /// Whether every entry below a sequence's length is stored, so that a test may change what the
  /// queries see. Else the others are NaN, and original pages that no query reaches are left out.
  bool wholeCaches = false;
};

/// A sparse MLA's random inputs, but for its aux tensors. Queries and latents are uniform in
/// [-2, 2], and unused ones NaN. Every row has `qLen` and `kvLen` unless the shape lists lengths.
Tensors randomMlaInputs(const Spec &spec, const Shape &shape, uint64_t seed);

/// The same lengths, with no memory for the rest: queries and latents have no columns, and the
/// lists are only shapes.
Tensors randomMlaOutline(Spec spec, const Shape &shape, uint64_t seed);

} // namespace lanewise::harness
