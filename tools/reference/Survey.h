// What a spec's mods do over a whole call, found by evaluating them. No output is read.
#pragma once

#include "tools/ops/SparseMla/Call.h"
#include "tools/ops/StateUpdate/Call.h"
#include "tools/reference/Work.h"

namespace lanewise::reference {

/// For each aux tensor, the least shape that holds every index the mods give it. In a large call,
/// only some rows are tried at every key, and the others at their first and last.
std::map<std::string, Dims> auxReach(const Call &call);
std::map<std::string, Dims> auxReach(const MlaCall &call);
std::map<std::string, Dims> auxReach(const StateCall &call);

/// Of attention: 2 * (head_dim + v_head_dim) FLOP for each kept score.
Work measureWork(const Call &call);
/// Of a sparse MLA, likewise. A latent counts once, however many queries attend to it.
Work measureWork(const MlaCall &call);
/// Of a state update: 5 FLOP for each element of the state and each token.
Work measureWork(const StateCall &call);

} // namespace lanewise::reference
