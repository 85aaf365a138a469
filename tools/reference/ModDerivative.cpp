// Differentiates a mod in forward mode: each node's tangent follows from its operands' tangents.
#include "tools/reference/ModEvaluator.h"

namespace lanewise::reference {
namespace {

/// An operand that does not move, or that has no say, adds nothing, even beside an infinity.
double timesOrZero(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

/// The chain rule. A partial is as doubtful as it varies over the errors of `x`, `y` and `result`.
Bounded chained(Slopes slopes, Bounded x, Bounded y, Bounded result, Bounded dx, Bounded dy) {
  if (dx.value == 0 && dx.error == 0 && dy.value == 0 && dy.error == 0)
    return {};
  const Partials centre = slopes(x.value, y.value, result.value);
  Partials doubt;
  for (double side : {-1, 1}) {
    const Partials moved = slopes(x.value + side * x.error, y.value - side * y.error,
                                  result.value + side * result.error);
    doubt = {std::fmax(doubt.x, std::abs(moved.x - centre.x)),
             std::fmax(doubt.y, std::abs(moved.y - centre.y))};
  }
  Bounded sum;
  auto add = [&](double partial, double error, Bounded tangent) {
    const double term = timesOrZero(partial, tangent.value);
    sum.value += term;
    sum.error += timesOrZero(std::abs(partial) + error, tangent.error) +
                 timesOrZero(error, std::abs(tangent.value)) + 2 * floatEpsilon * std::abs(term);
  };
  add(centre.x, doubt.x, dx);
  add(centre.y, doubt.y, dy);
  return sum;
}

Bounded chosen(Bounded condition, Bounded then, Bounded otherwise) {
  Bounded taken = condition.value != 0 ? then : otherwise;
  if (condition.error > 0)
    taken.error = std::abs(then.value - otherwise.value) + std::fmax(then.error, otherwise.error);
  return taken;
}

} // namespace

Bounded ModEvaluator::derivative(std::optional<size_t> load) {
  tangents.assign(mod.nodes.size(), {});
  for (size_t id = load.value_or(0); id <= mod.result; ++id) {
    const Node &node = mod.nodes[id];
    const std::vector<size_t> &of = node.operands;
    Bounded &tangent = tangents[id];
    if (node.type != Node::Type::Real)
      continue;
    if (load ? id == *load : node.kind == Node::Kind::Name)
      tangent.value = 1;
    else if (node.kind == Node::Kind::Select)
      tangent = chosen(bounds[of[0]], tangents[of[1]], tangents[of[2]]);
    else if (node.kind == Node::Kind::RealOp)
      tangent = chained(node.slopes, bounds[of.front()], bounds[of.back()], bounds[id],
                        tangents[of.front()], tangents[of.back()]);
    if (!std::isfinite(tangent.error))
      tangent.error = 0;
  }
  return tangents[mod.result];
}

} // namespace lanewise::reference
