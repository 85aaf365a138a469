// Attention in which each block of queries has a list of keys, or of blocks of keys.
#pragma once

#include "templates/Attention/Op.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

mlir::LogicalResult scheduleKeyLists(lw::AttentionOp op, Scheduler &scheduler);
void buildKeyLists(mlir::ModuleOp variant, lw::AttentionOp op, const TileSchedule &schedule,
                   const Target &target);

} // namespace lanewise
