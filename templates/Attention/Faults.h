#pragma once

#include "templates/Attention/Op.h"
#include "templates/Kit/Addressing/Operands.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

/// Why an attention cannot have this schedule, or "". The values of `tensors` are sliced as it
/// would.
std::string faultOf(const TileSchedule &s, lw::AttentionOp op, const Operands &tensors,
                    const Target &target);

} // namespace lanewise
