// The arithmetic of the state update, in float64, with a bound on float32's error beside each
// value.
#pragma once

#include "tools/ops/StateUpdate/Call.h"
#include "tools/reference/ModEvaluator.h"

#include <span>

namespace lanewise::reference {

/// `dt_mod` and `gate_mod`, or their defaults.
Mod parseStep(const Spec &spec);
Mod parseGate(const Spec &spec, bool hasZ);

/// The two mods of a call, defaults included.
struct StateMods {
  explicit StateMods(const StateCall &call)
      : step(parseStep(call.spec)), gate(parseGate(call.spec, call.find("z") != nullptr)) {}

  Mod step, gate;
};

/// Fills a channel's columns with the state that it starts from.
using StateSource = std::function<void(int64_t d, std::span<Bounded> state)>;
/// Gets a channel's output and its columns after token `t`.
using StateSink =
    std::function<void(int64_t t, int64_t d, Bounded out, std::span<const Bounded> state)>;

/// Takes one head of one row through its tokens. A row without a slot starts from zero, and does
/// not call `source`. Gives the first out-of-range aux index, or "".
std::string updateHead(const StateCall &call, const StateMods &mods, const StateRow &row, int64_t h,
                       const StateSource &source, const StateSink &sink);

/// One channel of a state and, when that is i16, of its scales. Both have all their axes.
void loadChannel(const View &state, const View *scales, int64_t slot, int64_t h, int64_t d,
                 std::span<Bounded> columns);

} // namespace lanewise::reference
