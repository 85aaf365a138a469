// The selective state update as it is defined, in float64, one channel and one token at a time.
#pragma once

#include "tools/reference/Call.h"

namespace lanewise::reference {

/// A state that is never rounded for storage, to be carried through many calls:
///
///     ExactState exact(spec, viewsOf(tensors));
///     for (...) { /* new inputs, a launch */ out = exact.step(viewsOf(tensors), scalars); }
class ExactState {
public:
  /// Starts from `state`, times `state_scale` where there is one.
  ExactState(Spec stated, const Views &tensors);

  /// One call, which uses the layout of `state` but not its contents. Gives `out` in row-major
  /// order, with NaN at packed tokens of no row.
  std::vector<double> step(const Views &tensors, const Scalars &scalars = {});

  /// (slots, heads, dim, dstate) in row-major order.
  std::vector<double> values;

private:
  Spec spec;
};

/// What `state` holds, times `state_scale` where there is one, in the order of `ExactState`.
std::vector<double> loadState(const Spec &spec, const Views &tensors);

} // namespace lanewise::reference
