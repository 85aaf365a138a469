#pragma once

#include "templates/StateUpdate/Spec.h"
#include "tools/reference/Call.h"

namespace lanewise {
namespace ssm = ops::state_update;
} // namespace lanewise

namespace lanewise::reference {

/// What one row of a state update reads and writes. What is skipped is `none`.
struct StateRow {
  static constexpr int64_t none = -1;

  int64_t b = 0;
  int64_t start = 0, length = 0; ///< Of its tokens. Only a packed row has a start.
  int64_t slot = none;           ///< Without one, the row starts from zero and writes only `out`.
  /// For each token, the slot that is left with the state after it. No slot is named twice.
  Dims destinations;
  int64_t bufferRow = none;
  /// What its index tensors have wrong, if anything. It then writes only `out`, with NaN.
  std::string fault = {};
};

/// The arguments of one state update. Its tensors gain every axis that the caller left out, and
/// index tensors are read once, here.
class StateCall : public CallArguments {
public:
  StateCall(const Spec &stated, const Views &given, const Scalars &scalars = {});

  /// A token's place on the first two axes of `x` and its like.
  std::pair<int64_t, int64_t> place(const StateRow &row, int64_t t) const {
    return packed ? std::pair(row.start + t, int64_t{0}) : std::pair(row.b, t);
  }

  bool packed;
  int64_t slots, heads, groups;
  std::vector<StateRow> rows;

private:
  StateRow readRow(int64_t b) const;
  void readSpan(StateRow &row) const;
  void readSlot(StateRow &row) const;
  void readBufferRow(StateRow &row) const;
  void readDestinations(StateRow &row) const;
  int64_t slotAt(const View &indices, int64_t b, int64_t column) const;

  int64_t padSlot;
  bool writesState;
};

} // namespace lanewise::reference
