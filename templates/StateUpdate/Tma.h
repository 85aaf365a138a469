// The schedules for one token whose state comes through the copy engine. A tile is the adjacent
// rows of one head that a block's threads hold at once. It arrives in one stage of a ring
// (vertical), or in several, each with one run of columns for each lane (horizontal).
#pragma once

#include "templates/Kit/Target.h"
#include "templates/StateUpdate/Schedule.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Sets the numbers of a vertical or horizontal `schedule` in turn. `pick` takes a number's name
/// and its default, and gives the value to use.
void shapeTmaUpdate(lw::StateUpdateOp op, StateSchedule &schedule,
                    llvm::function_ref<int(llvm::StringRef, int)> pick);

/// Why the kernel cannot have `schedule`'s numbers, or nothing if it can. They make a valid Share.
std::string faultOfTmaUpdate(lw::StateUpdateOp op, const StateSchedule &schedule,
                             const Target &target);

/// Appends to `variant` the kernel in which one warp feeds tiles to the threads that update them.
void buildTmaUpdate(mlir::ModuleOp variant, lw::StateUpdateOp op, const StateSchedule &schedule,
                    const Target &target);

} // namespace lanewise
