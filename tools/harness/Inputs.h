// The tensors of a call: which ones a spec takes, and random ones for it.
#pragma once

#include "tools/harness/HostTensor.h"

namespace lanewise::harness {

struct Shape {
  int64_t batch = 1, qHeads = 1, kvHeads = 1, qLen = 1, kvLen = 1;
};

/// The names that a spec's `example` may set.
const std::vector<std::string> &exampleNames();

/// Of a spec's example. Left out, there are 2 batch rows, 4 heads and 256 tokens; one head count or
/// length stands for both.
Shape exampleShape(const std::map<std::string, int64_t> &example);

std::vector<std::string> requiredInputs(const Spec &spec);
const std::vector<std::string> &optionalInputs();
const std::vector<std::string> &outputNames();

/// The required inputs. A "?" size of an aux tensor is the least that holds the mods' indices.
Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars, uint64_t seed);

/// An unfilled aux tensor with the declared strides and offset, and at least `reach` in each size
/// that the spec leaves open.
HostTensor makeAux(const AuxSpec &aux, const Dims &reach);

/// Adds `out` and `lse` to fit `q`, filled with NaN.
void addOutputs(const Spec &spec, Tensors &tensors);

} // namespace lanewise::harness
