#pragma once

namespace lanewise::reference {

/// The work that any kernel must do for a call.
struct Work {
  double flop = 0;
  double bytes = 0;     ///< Each one that must be read or written, once.
  bool sampled = false; ///< Whether these are estimates from a sample of rows.
};

} // namespace lanewise::reference
