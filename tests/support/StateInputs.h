// Changes to a state update's random inputs that only tests ask for.
#pragma once

#include "tools/harness/HostTensor.h"

namespace lanewise::harness {

/// Makes z, x, B, C and dt, where they have the dtype of x, views of one projection. They must have
/// their axis of heads or groups.
void fuseProjection(Tensors &tensors);

/// Gives the tensors every axis that a call may leave out.
void addOptionalAxes(Tensors &tensors);

/// Leaves out the heads and the groups where there is only one.
void dropSingleHeads(Tensors &tensors);

/// Gives a row the default `pad_slot_id`.
void padRow(const Tensors &tensors, int64_t row);

/// Gives a row a slot far outside the cache.
void misplaceRow(const Tensors &tensors, int64_t row);

} // namespace lanewise::harness
