#pragma once

#include "tools/harness/Inputs.h"
#include "tools/ops/StateUpdate/Call.h"

namespace lanewise::harness {

/// The arrangement of a state update's random inputs, beside `Shape::batch`. The default is a
/// Mamba-2 decode step.
struct StateShape {
  int64_t heads = 4, groups = 1;
  /// Whether dt, D and dt_bias have one value a head, by zero strides; and whether A has.
  bool dtPerHead = true, aPerHead = true;
  bool z = true, d = true, dtBias = true; ///< Whether these optional tensors are given.

  bool slotIndices = true; ///< Whether `state_batch_indices` is given. Its slots are shuffled.
  DType indexDType = DType::I32;
  /// Whether `dst_state_batch_indices` names slots that no row reads. Otherwise it is given only
  /// where a launch asks for it, and names those that are read.
  bool destinations = false;
  int64_t spareSlots = 2;  ///< Slots that no row uses. Like destinations, they start as NaN.
  int64_t slotPadding = 0; ///< Elements between slots of `state`; a multiple of 8 for a GPU.

  /// Whether `cu_seqlens` is given. The first row then has the spec's `tokens`, and the others
  /// fewer at random, unless `lengths` has one for each row. `lengths` implies `packed`.
  bool packed = false;
  Dims lengths = {};
  int64_t spareTokens = 0; ///< Packed tokens past the last row.
  /// Whether `num_accepted_tokens` is given: 0 to `tokens` at random, unless `acceptedTokens` has
  /// one for each row. `acceptedTokens` implies `accepted`.
  bool accepted = false;
  Dims acceptedTokens = {};

  /// Whether `intermediate_states_buffer` is given, with its scales when it is i16. It has the
  /// steps of the scalar `cache_steps`, or `tokens` when that is 0.
  bool intermediates = false;
  bool intermediateIndices = true; ///< With a buffer: else it has a row for each slot.
  std::optional<int64_t> randSeed = {};
};

/// A state update's random inputs, but for its aux tensors. A is negative and the default step
/// positive, so the state stays near 1 however often it is updated.
Tensors randomStateInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                          uint64_t seed);

/// If there is such a tensor, and the axis has a size of 1.
void dropAxis(Tensors &tensors, const std::string &name, int axis);

} // namespace lanewise::harness
