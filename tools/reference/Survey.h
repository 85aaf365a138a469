// What a spec's mods do over a whole call, found by evaluating them. No output is read.
#pragma once

#include "tools/reference/Call.h"
#include "tools/reference/Work.h"

namespace lanewise::reference {

/// For each aux tensor, the least shape that holds every index the mods give it. In a large call,
/// only some rows are tried at every key, and the others at their first and last.
std::map<std::string, Dims> auxReach(const Call &call);

/// Of attention: 2 * (head_dim + v_head_dim) FLOP for each kept score.
Work measureWork(const Call &call);

} // namespace lanewise::reference
