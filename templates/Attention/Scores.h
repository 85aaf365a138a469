#pragma once

#include "templates/Attention/Op.h"
#include "templates/Kit/Planning/Work.h"
#include "templates/Kit/Softmax/Scaling.h"

namespace lanewise {

/// The op's scale, and that of a quantised cache's keys unless `Descales` has it.
inline Scaling scalingOf(KernelBuilder &k, lw::AttentionOp op, const Operands &tensors,
                         const Work &work, bool mayFold) {
  const bool quantised = tensors.geometry.quantised() && !tensors.isFp8();
  Scaling found(k, Scale(op.getScale()), mayFold && !quantised);
  if (quantised)
    found.include(tensors.sequences.scaleOf(k, "k_scale", work.batch, work.kvHead));
  return found;
}

} // namespace lanewise
