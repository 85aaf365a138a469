#include "tools/reference/ModEvaluator.h"

#include "runtime/Error.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace lanewise::reference {
namespace {

using Kind = Node::Kind;

bool inRange(int64_t index, int64_t size) { return index >= -size && index < size; }

int64_t wrapAndClamp(int64_t index, int64_t size) {
  return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size - 1);
}

} // namespace

int64_t truncate(double value) {
  if (std::isnan(value))
    return 0;
  if (value >= 0x1p63)
    return std::numeric_limits<int64_t>::max();
  return int64_t(std::max(value, -0x1p63));
}

ModEvaluator::ModEvaluator(const Mod &mod, const Views &tensors)
    : mod(mod), tensors(tensors), values(mod.nodes.size()) {}

template <class LoadName>
void ModEvaluator::evaluate(size_t count, Precision precision, LoadName load) {
  lanes = count;
  clamped = false;
  for (size_t id = 0; id < mod.nodes.size(); ++id) {
    const Node &node = mod.nodes[id];
    Values &result = values[id];
    if (node.kind == Kind::Name)
      load(node, result);
    else if (node.kind == Kind::Load)
      loadTensor(node, result);
    else
      compute(node, result);
    if (node.type == Node::Type::Real && !node.wide &&
        (node.float32 || precision == Precision::Float32))
      for (size_t i = 0; i < lanes; ++i)
        result.reals[i] = float(result.reals[i]);
  }
}

void ModEvaluator::run(const Row &row, int64_t firstKv, size_t count, const double *scores,
                       Precision precision) {
  std::array<int64_t, maxLanes> keys;
  std::iota(keys.begin(), keys.end(), firstKv);
  run(row, std::span(keys).first(count), scores, precision);
}

void ModEvaluator::run(const Row &row, std::span<const int64_t> keys, const double *scores,
                       Precision precision) {
  evaluate(keys.size(), precision, [&](const Node &node, Values &result) {
    if (node.type == Node::Type::Real)
      std::copy_n(scores, lanes, result.reals.begin());
    else if (node.name == "kv")
      std::ranges::copy(keys, result.integers.begin());
    else
      loadName(node, result, row);
  });
}

void ModEvaluator::run(const ChannelRun &channels, size_t count) {
  evaluate(count, Precision::Float64, [&](const Node &node, Values &result) {
    if (node.type == Node::Type::Real)
      std::copy_n(node.name == "z"   ? channels.z
                  : node.name == "v" ? channels.v
                                     : channels.input,
                  lanes, result.reals.begin());
    else if (node.name == "d")
      std::iota(result.integers.begin(), result.integers.end(), channels.d);
    else if (node.name == "b")
      result.integers.fill(channels.b);
    else
      result.integers.fill(node.name == "t" ? channels.t : channels.h);
  });
}

void ModEvaluator::compute(const Node &node, Values &result) const {
  if (node.kind == Kind::Constant) {
    std::fill_n(result.integers.begin(), lanes, node.integer);
    std::fill_n(result.reals.begin(), lanes, node.real);
    return;
  }
  const Values &x = values[node.operands.front()], &y = values[node.operands.back()];
  auto each = [&](auto &to, auto function) {
    for (size_t i = 0; i < lanes; ++i)
      to[i] = function(i);
  };
  switch (node.kind) {
  case Kind::IntegerOp:
    return each(result.integers,
                [&](size_t i) { return node.integerOp(x.integers[i], y.integers[i]); });
  case Kind::RealOp:
    return each(result.reals, [&](size_t i) { return node.realOp(x.reals[i], y.reals[i]); });
  case Kind::RealTest:
    return each(result.integers,
                [&](size_t i) { return int64_t(node.realOp(x.reals[i], y.reals[i])); });
  case Kind::ToReal:
    return each(result.reals,
                [&](size_t i) { return node.wide ? double(x.integers[i]) : float(x.integers[i]); });
  case Kind::ToInteger:
    return each(result.integers, [&](size_t i) { return truncate(x.reals[i]); });
  default:
    const Values &then = values[node.operands[1]];
    each(result.integers, [&](size_t i) { return (x.integers[i] != 0 ? then : y).integers[i]; });
    each(result.reals, [&](size_t i) { return (x.integers[i] != 0 ? then : y).reals[i]; });
  }
}

void ModEvaluator::loadName(const Node &node, Values &result, const Row &row) const {
  const std::pair<std::string_view, int64_t> names[] = {{"b", row.b},
                                                        {"h", row.h},
                                                        {"q", row.q},

                                                        {"q_len", row.qLen},
                                                        {"kv_len", row.kvLen},
                                                        {"q_pos", row.q + row.kvLen - row.qLen},
                                                        {"q_start", row.qStart},
                                                        {"kv_start", row.kvStart}};
  const auto *found = std::ranges::find(names, node.name, [](auto &name) { return name.first; });
  if (found == std::end(names))
    throw Error(Error::Kind::Internal, "the reference has no name '" + node.name + "'");
  std::fill_n(result.integers.begin(), lanes, found->second);
}

void ModEvaluator::loadTensor(const Node &node, Values &result) {
  const View &tensor = tensors.at(node.name);
  if (std::ranges::count(tensor.shape, 0) > 0) {
    clamped = true;
    result = {};
    return;
  }
  int64_t bytes = bytesOf(tensor.dtype);
  for (size_t i = 0; i < lanes; ++i) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < node.operands.size(); ++axis) {
      int64_t index = values[node.operands[axis]].integers[i], size = tensor.shape[axis];
      clamped |= !inRange(index, size);
      offset += wrapAndClamp(index, size) * tensor.strides[axis];
    }
    if (node.type == Node::Type::Real)
      result.reals[i] = loadReal(tensor.dtype, tensor.data + offset * bytes);
    else
      result.integers[i] = loadInteger(tensor.dtype, tensor.data + offset * bytes);
  }
}

int64_t ModEvaluator::placeOf(size_t load, size_t lane) const {
  const Node &node = mod.nodes[load];
  int64_t place = 0;
  for (size_t axis = 0; int64_t size : tensors.at(node.name).shape)
    place = place * size + wrapAndClamp(values[node.operands[axis++]].integers[lane], size);
  return place;
}

void ModEvaluator::visitExtremeIndices(const IndexVisitor &visit) const {
  for (const Node &node : mod.nodes) {
    for (size_t axis = 0; node.kind == Kind::Load && axis < node.operands.size(); ++axis) {
      const int64_t *indices = values[node.operands[axis]].integers.data();
      auto [least, greatest] = std::minmax_element(indices, indices + lanes);
      visit(node.name, axis, *least);
      visit(node.name, axis, *greatest);
    }
  }
}

std::string ModEvaluator::strayLoad(size_t lane) const {
  if (!clamped)
    return "";
  std::vector<bool> used(mod.nodes.size());
  used[mod.result] = true;
  for (size_t id = mod.result + 1; id-- > 0;) {
    const Node &node = mod.nodes[id];
    if (!used[id])
      continue;
    if (node.kind == Kind::Select) {
      used[node.operands[0]] = true;
      used[node.operands[values[node.operands[0]].integers[lane] != 0 ? 1 : 2]] = true;
      continue;
    }
    Dims index;
    for (size_t operand : node.operands) {
      used[operand] = true;
      index.push_back(values[operand].integers[lane]);
    }
    if (node.kind == Kind::Load && !std::ranges::equal(index, tensors.at(node.name).shape, inRange))
      return node.name + toString(index) + " is outside the shape " +
             toString(tensors.at(node.name).shape);
  }
  return "";
}

} // namespace lanewise::reference
