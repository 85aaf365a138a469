// Which weights dropout keeps. docs/spec.md has the rule, which no schedule or device changes. One
// call of Philox serves four keys and two queries, all 8 apart, as a matmul deals them to a thread.
#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

class Dropout {
public:
  /// A query or a key, `offset` past a multiple of `alignment`. The more is known of that, the
  /// more calls a thread's scores share.
  struct Position {
    Val begin, offset;
    int alignment = 1;
  };

  /// `rate` is a float attribute or a scalar's name.
  Dropout(KernelBuilder &k, mlir::Attribute rate, const Val &batch);

  Val keeps(const Val &head, const Position &q, const Position &kv) const;
  /// The same choices, in a loop whose `counter` is never negative. The key then seems to vary, so
  /// that its rounds' keys are not held in 20 registers throughout.
  Dropout within(const Val &counter) const;

  Val gain; ///< What multiplies the weights that are kept.

private:
  Val key, threshold;
};

} // namespace lanewise
