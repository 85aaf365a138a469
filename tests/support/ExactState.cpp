#include "tests/support/ExactState.h"

#include "tools/ops/StateUpdate/Step.h"

#include <algorithm>

namespace lanewise::reference {

std::vector<double> loadState(const Spec &spec, const Views &tensors) {
  StateCall call(spec, tensors);
  std::vector<double> values;
  std::vector<Bounded> columns(spec[ssm::dstate]);
  for (int64_t head = 0; head < call.slots * call.heads; ++head) {
    for (int64_t d = 0; d < spec[ssm::dim]; ++d) {
      loadChannel(call.tensors.at("state"), call.find("state_scale"), head / call.heads,
                  head % call.heads, d, columns);
      for (const Bounded &column : columns)
        values.push_back(column.value);
    }
  }
  return values;
}

ExactState::ExactState(Spec stated, const Views &tensors)
    : values(loadState(stated, tensors)), spec(std::move(stated)) {}

std::vector<double> ExactState::step(const Views &tensors, const Scalars &scalars) {
  StateCall call(spec, tensors, scalars);
  StateMods mods(call);
  const Dims &shape = call.tensors.at("x").shape;
  std::vector<double> out(shape[0] * shape[1] * shape[2] * shape[3], NAN);
  for (const StateRow &row : call.rows) {
    for (int64_t h = 0; h < call.heads; ++h) {
      auto channel = [&](int64_t slot, int64_t d) {
        return &values.at(((slot * call.heads + h) * spec[ssm::dim] + d) * spec[ssm::dstate]);
      };
      auto source = [&](int64_t d, std::span<Bounded> state) {
        for (const double *from = channel(row.slot, d); Bounded &column : state)
          column = {*from++};
      };
      auto sink = [&](int64_t t, int64_t d, Bounded result, std::span<const Bounded> state) {
        auto [i, j] = call.place(row, t);
        out[((i * shape[1] + j) * shape[2] + h) * shape[3] + d] = result.value;
        if (row.destinations[t] != StateRow::none)
          std::ranges::transform(state, channel(row.destinations[t], d), &Bounded::value);
      };
      updateHead(call, mods, row, h, source, sink);
    }
  }
  return out;
}

} // namespace lanewise::reference
