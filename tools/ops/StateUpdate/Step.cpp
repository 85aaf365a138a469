#include "tools/ops/StateUpdate/Step.h"

#include "tools/reference/Compare.h"

namespace lanewise::reference {
namespace {

constexpr size_t maxLanes = ModEvaluator::maxLanes;

/// exp(a * delta).
Bounded decayOf(double a, Bounded delta) {
  double value = std::exp(a * delta.value);
  if (value == 0)
    return {0, leastNormal};
  double relative = std::expm1(std::abs(a) * delta.error) + expRounding(a * delta.value);
  return {value, value * relative + leastNormal};
}

/// state * decay + b * delta * x, with its products in any order and fused or not.
Bounded advance(Bounded state, Bounded decay, double b, Bounded delta, double x) {
  double kept = state.value * decay.value, added = b * delta.value * x;
  double carried = state.error * (decay.value + decay.error) + std::abs(state.value) * decay.error +
                   std::abs(b * x) * delta.error;
  double rounded = floatEpsilon * (std::abs(kept) + 1.5 * std::abs(added));
  double flushed = leastNormal * (2 + std::abs(b) + std::abs(x));
  return {kept + added, carried + rounded + flushed};
}

/// The sum's roundings add up as a random walk does, at the size of its uncancelled terms.
Bounded project(std::span<const Bounded> state, const std::vector<double> &c, double skip) {
  Bounded y{skip, leastNormal};
  double uncancelled = std::abs(skip);
  for (size_t n = 0; n < state.size(); ++n) {
    y.value += state[n].value * c[n];
    y.error += state[n].error * std::abs(c[n]);
    uncancelled += std::abs(state[n].value * c[n]);
  }
  y.error += (std::sqrt(state.size()) + 1) * floatEpsilon * uncancelled;
  return y;
}

/// A run of one head's channels, which the mods take together.
class Channels {
public:
  Channels(const StateCall &call, const StateMods &mods, const StateRow &row, int64_t h)
      : call(call), row(row), h(h), dstate(call.spec[ssm::dstate]), step(mods.step, call.tensors),
        gate(mods.gate, call.tensors) {}

  void update(int64_t firstD, const StateSource &source, const StateSink &sink) {
    first = firstD;
    lanes = std::min<size_t>(maxLanes, call.spec[ssm::dim] - first);
    states.assign(lanes * dstate, {});
    for (size_t i = 0; i < lanes && row.slot != StateRow::none; ++i)
      source(first + int64_t(i), stateOf(i));
    for (int64_t t = 0; t < row.length; ++t)
      row.fault.empty() ? takeToken(t, sink) : spoilToken(t, sink);
  }

  std::string strayLoad;

private:
  std::span<Bounded> stateOf(size_t lane) { return {&states[lane * dstate], dstate}; }

  /// Along the last axis from `index`. Zeros for an absent tensor.
  std::vector<double> load(const std::string &name, std::initializer_list<int64_t> index,
                           size_t count) const {
    std::vector<double> values(count);
    if (const View *tensor = call.find(name)) {
      const std::byte *start = tensor->at(index);
      int64_t stride = tensor->strides.back() * bytesOf(tensor->dtype);
      for (size_t i = 0; i < count; ++i)
        values[i] = loadReal(tensor->dtype, start + int64_t(i) * stride);
    }
    return values;
  }

  Bounded resultOf(ModEvaluator &mod, const char *key, int64_t t, size_t lane, double inputError) {
    if (std::string load = mod.strayLoad(lane); !load.empty() && strayLoad.empty())
      strayLoad = load + ", in " + key + " at " + describeToken(row.b, t, h) +
                  ", d=" + std::to_string(first + int64_t(lane));
    return mod.bounded(lane, inputError);
  }

  void advanceChannel(size_t lane, const std::vector<double> &b, Bounded delta, double x) {
    size_t distinct = call.tensors.at("A").strides.back() == 0 ? 1 : dstate;
    std::vector<double> a = load("A", {h, first + int64_t(lane)}, distinct);
    std::span<Bounded> state = stateOf(lane);
    Bounded decay;
    for (size_t n = 0; n < dstate; ++n) {
      if (n < distinct)
        decay = decayOf(a[n], delta);
      state[n] = advance(state[n], decay, b[n], delta, x);
    }
  }

  void takeToken(int64_t t, const StateSink &sink) {
    auto [i, j] = call.place(row, t);
    int64_t group = h / (call.heads / call.groups);
    auto b = load("B", {i, j, group}, dstate), c = load("C", {i, j, group}, dstate);
    auto x = load("x", {i, j, h, first}, lanes), z = load("z", {i, j, h, first}, lanes);
    auto dt = load("dt", {i, j, h, first}, lanes), bias = load("dt_bias", {h, first}, lanes);
    auto skip = load("D", {h, first}, lanes);
    std::vector<double> y(lanes), yErrors(lanes);
    for (size_t lane = 0; lane < lanes; ++lane)
      dt[lane] += bias[lane];
    step.run({row.b, t, h, first, dt.data()}, lanes);
    for (size_t lane = 0; lane < lanes; ++lane) {
      Bounded delta = resultOf(step, "dt_mod", t, lane, std::abs(dt[lane] - float(dt[lane])));
      advanceChannel(lane, b, delta, x[lane]);
      Bounded sum = project(stateOf(lane), c, skip[lane] * x[lane]);
      y[lane] = sum.value;
      yErrors[lane] = sum.error;
    }
    gate.run({row.b, t, h, first, y.data(), z.data()}, lanes);
    for (size_t lane = 0; lane < lanes; ++lane)
      sink(t, first + int64_t(lane), resultOf(gate, "gate_mod", t, lane, yErrors[lane]),
           stateOf(lane));
  }

  void spoilToken(int64_t t, const StateSink &sink) {
    for (size_t lane = 0; lane < lanes; ++lane)
      sink(t, first + int64_t(lane), {NAN}, stateOf(lane));
  }

  const StateCall &call;
  const StateRow &row;
  int64_t h, first = 0;
  size_t dstate, lanes = 0;
  ModEvaluator step, gate;
  std::vector<Bounded> states;
};

} // namespace

std::string updateHead(const StateCall &call, const StateMods &mods, const StateRow &row, int64_t h,
                       const StateSource &source, const StateSink &sink) {
  Channels channels(call, mods, row, h);
  for (int64_t first = 0; first < call.spec[ssm::dim]; first += maxLanes)
    channels.update(first, source, sink);
  return channels.strayLoad;
}

void loadChannel(const View &state, const View *scales, int64_t slot, int64_t h, int64_t d,
                 std::span<Bounded> columns) {
  double scale = scales ? scales->get({slot, h, d}) : 1;
  const std::byte *element = state.at({slot, h, d});
  int bytes = bytesOf(state.dtype);
  for (Bounded &column : columns) {
    double value = loadReal(state.dtype, element) * scale;
    column = {value, scales ? floatEpsilon / 2 * std::abs(value) : 0};
    element += bytes;
  }
}

Mod parseStep(const Spec &spec) {
  if (!spec[ssm::dtMod].empty())
    return parseReal(spec, spec[ssm::dtMod]);
  return parseReal(spec, spec[ssm::dtSoftplus] ? "softplus(dt)" : "dt");
}

Mod parseGate(const Spec &spec, bool hasZ) {
  if (!spec[ssm::gateMod].empty())
    return parseReal(spec, spec[ssm::gateMod]);
  return parseReal(spec, hasZ ? "y * z * sigmoid(z)" : "y");
}

} // namespace lanewise::reference
