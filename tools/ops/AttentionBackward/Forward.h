#pragma once

#include "tools/harness/HostTensor.h"

namespace lanewise::harness {

/// The text of the attention spec whose gradients `spec` gives.
std::string forwardOf(const Spec &spec);

/// Fills `out` and `lse` to suit the other inputs. The reference does it where that is quick, and
/// else the forward kernel. Either serves a check, since gradients are defined from what is given.
void runForward(const Spec &spec, const Tensors &tensors, const Scalars &scalars = {});

} // namespace lanewise::harness
