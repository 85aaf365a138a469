// Where a batch row's new tokens go, and whether they may.
#pragma once

#include "templates/Kit/Addressing/Sequence.h"

namespace lanewise {

struct Placement {
  Sequence sequence;
  Val first; ///< The position of its first new token.
  Val idle;  ///< It has a length of 0, and so no new tokens.
};

class Placer {
public:
  Placer(const Sequences &sequences, bool rotary) : sequences(sequences), rotary(rotary) {}

  /// Requires the new tokens to lie within the cache's row and the rotary tables.
  Placement place(ContentCheck &check, const Val &batch) const;
  /// Of the new tokens, and of the `keys_before` them. A `team` of threads shares them out.
  void requirePages(ContentCheck &check, const Placement &row, const Val &member, int team) const;

private:
  const Sequences &sequences;
  bool rotary;
};

} // namespace lanewise
