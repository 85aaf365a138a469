// One tensor of a launch: how it is checked, and how it lies in the inputs of formulas.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include <dlpack/dlpack.h>

#include <cstdint>
#include <string>
#include <vector>

namespace lanewise {

/// The names of a tensor's inputs, in the order of their slots.
std::vector<std::string> inputNames(const TensorParam &param);

/// Checks `tensor`, which is null if left out, against `param`, and writes its inputs.
void bindTensor(const TensorParam &param, const DLTensor *tensor, bool needsData, int64_t *inputs);

/// Whether two of a bound tensor's elements may share an address.
bool overlapsItself(const TensorParam &param, const int64_t *inputs);

/// Whether two bound tensors surely share memory: one starts on an element of the other. Views that
/// interleave, such as slices of a fused projection, do not.
bool overlap(const TensorParam &a, const int64_t *aInputs, const TensorParam &b,
             const int64_t *bInputs);

/// Whether two bound tensors have the same type, address, shape and strides.
bool sameView(const TensorParam &a, const int64_t *aInputs, const TensorParam &b,
              const int64_t *bInputs);

/// Throws bad input: the tensor's name, `cause`, then its dtype, shape and strides.
[[noreturn]] void refuseTensor(const std::string &name, const DLTensor *tensor,
                               const std::string &cause);

} // namespace lanewise
