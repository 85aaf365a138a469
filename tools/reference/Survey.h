// What a spec's mods do over a whole call, found by evaluating them. No output is read.
#pragma once

#include "tools/reference/Call.h"

namespace lanewise::reference {

/// For each aux tensor, the least shape that holds every index the mods give it. In a large call,
/// only some rows are tried at every key, and the others at their first and last.
std::map<std::string, Dims> auxReach(const Call &call);

/// The work that any kernel must do for a call.
struct Work {
  double keptScores = 0;
  double bytes = 0;     ///< Each one that must be read or written, once.
  bool sampled = false; ///< Whether `keptScores` is an estimate from a sample of rows.
};

Work measureWork(const Call &call);

} // namespace lanewise::reference
