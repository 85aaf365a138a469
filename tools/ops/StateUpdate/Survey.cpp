#include "tools/ops/StateUpdate/Check.h"
#include "tools/ops/StateUpdate/Step.h"

namespace lanewise::reference {

AuxReach auxReach(const StateCall &call) {
  constexpr int64_t maxLanes = ModEvaluator::maxLanes;
  static constexpr std::array<double, maxLanes> zeros{};
  AuxReach reach = leastReach(call.spec);
  ModEvaluator::IndexVisitor widen = widener(reach);
  StateMods mods(call);
  int64_t dim = call.spec[ssm::dim];
  for (const Mod *mod : {&mods.step, &mods.gate}) {
    ModEvaluator evaluator(*mod, call.tensors);
    for (const StateRow &row : call.rows) {
      for (int64_t i = 0; i < row.length * call.heads; ++i) {
        for (int64_t d = 0; d < dim; d += maxLanes) {
          evaluator.run({row.b, i / call.heads, i % call.heads, d, zeros.data(), zeros.data()},
                        std::min(dim - d, maxLanes));
          evaluator.visitExtremeIndices(widen);
        }
      }
    }
  }
  return reach;
}

Work measureWork(const StateCall &call) {
  double tokens = 0, states = 0;
  for (const StateRow &row : call.rows) {
    tokens += double(row.length);
    states += row.slot != StateRow::none && row.length > 0 ? 1 : 0;
    states += double(row.length - std::ranges::count(row.destinations, StateRow::none));
    states += row.bufferRow != StateRow::none ? double(row.length) : 0;
  }
  auto channels = double(call.heads * call.spec[ssm::dim]);
  int channelBytes = call.spec[ssm::dstate] * bytesOf(call.spec[ssm::stateDType]) +
                     (call.find("state_scale") ? bytesOf(DType::F32) : 0);
  Work work{5 * tokens * channels * call.spec[ssm::dstate], states * channels * channelBytes};
  for (const auto &[name, tensor] : call.tensors)
    if (name != "state" && name != "state_scale" && name != "intermediate_states_buffer" &&
        name != "intermediate_state_scales")
      work.bytes += tensor.bytes();
  return work;
}

} // namespace lanewise::reference
