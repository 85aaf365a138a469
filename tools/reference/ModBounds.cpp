// Carries float32's errors through a mod: each operation is tried at the ends of its operands'
// ranges, and adds a rounding of its own.
#include "tools/reference/ModEvaluator.h"

#include <algorithm>

namespace lanewise::reference {
namespace {

using Kind = Node::Kind;

template <class Function> double spread(Function function, Bounded x, Bounded y, bool same) {
  if (x.error == 0 && y.error == 0)
    return 0;
  double centre = function(x.value, y.value), widest = 0;
  for (double i : {-1, 1})
    for (double j : {-1, 1})
      if (!same || i == j)
        widest = std::fmax(
            widest, std::abs(function(x.value + i * x.error, y.value + j * y.error) - centre));
  return widest;
}

bool isTanh(const Node &node) {
  static const Rounding ofTanh = roundingOf("tanh");
  return node.kind == Kind::RealOp && node.rounding == ofTanh && !node.wide;
}

double errorOf(const Node &node, const std::vector<Bounded> &earlier, double result) {
  Bounded x = earlier[node.operands.front()], y = earlier[node.operands.back()];
  bool same = node.operands.front() == node.operands.back();
  switch (node.kind) {
  case Kind::RealOp:
    return spread(node.realOp, x, y, same) + node.rounding(x.value, y.value, result);
  case Kind::RealTest:
    return x.error + y.error > 0 && std::abs(x.value - y.value) <= x.error + y.error ? 1 : 0;
  case Kind::IntegerOp:
    return spread(
        [&](double a, double b) { return double(node.integerOp(truncate(a), truncate(b))); }, x, y,
        same);
  case Kind::ToInteger:
    return spread([](double a, double) { return std::trunc(a); }, x, y, same);
  case Kind::Select: {
    Bounded then = earlier[node.operands[1]];
    auto [taken, other] = x.value != 0 ? std::pair(then, y) : std::pair(y, then);
    return x.error == 0 ? taken.error
                        : std::fmax(taken.error, std::abs(other.value - result) + other.error);
  }
  default:
    return x.error;
  }
}

} // namespace

bool ModEvaluator::hasTanh() const { return std::ranges::any_of(mod.nodes, isTanh); }

Bounded ModEvaluator::bounded(size_t lane, double inputError, double tanhError) {
  bounds.resize(mod.nodes.size());
  for (size_t id = 0; id <= mod.result; ++id) {
    const Node &node = mod.nodes[id];
    bool real = node.type == Node::Type::Real;
    double value = real ? values[id].reals[lane] : double(values[id].integers[lane]), error = 0;
    if (node.kind == Kind::Name)
      error = real && node.name != "z" ? inputError : 0;
    else if (node.kind != Kind::Constant && node.kind != Kind::Load)
      error = errorOf(node, bounds, value) + (isTanh(node) ? tanhError * std::abs(value) : 0);
    // Such a value was rounded here too.
    if (real && node.float32 && !node.wide && error > 0)
      error += floatEpsilon / 2 * std::abs(value);
    bounds[id] = {value, std::isfinite(error) ? error : 0};
  }
  return bounds[mod.result];
}

} // namespace lanewise::reference
