#include "tools/reference/Survey.h"

namespace lanewise::reference {

AuxReach leastReach(const Spec &spec) {
  AuxReach reach;
  for (const auto &[name, aux] : spec.aux)
    reach[name].assign(aux.shape.size(), 1);
  return reach;
}

ModEvaluator::IndexVisitor widener(AuxReach &reach) {
  return [&](const std::string &tensor, size_t axis, int64_t index) {
    constexpr int64_t far = int64_t(1) << 62;
    index = std::clamp(index, -far, far);
    reach[tensor][axis] = std::max(reach[tensor][axis], index < 0 ? -index : index + 1);
  };
}

} // namespace lanewise::reference
