#include "tools/ops/Scan/Recurrence.h"

#include "tools/reference/Compare.h"
#include "tools/reference/Parallel.h"

#include <cmath>
#include <mutex>

namespace lanewise::reference {
namespace {

using Vector = std::vector<double>;

enum Which : uint8_t { Gate, Step, Output };

/// The backward pass keeps one state in so many, and computes the others again.
constexpr int64_t checkpointEvery = 64;

/// What all the heads add to.
struct Shared {
  ScanResults results;
  DenseTensors squares;
  std::mutex mutex;
};

/// One value head of one sequence. Its state has a row for each key channel.
class Head {
public:
  Head(const ScanCall &call, int64_t b, int64_t h, const Rounder &round, Shared &shared)
      : call(call), sequence(call.sequences[b]), b(b), h(h),
        keyHead(h / (call.heads / call.tensors.at("q").shape[2])), round(round), shared(shared),
        delta(call.spec[scan::update] == scan::Update::Delta), scale(call.spec[key::scale]) {
    for (const Mod &mod : call.mods)
      evaluators.emplace_back(mod, call.tensors);
  }

  void forward() {
    Vector state = readState("initial_state");
    const bool speculative = call.find("num_accepted_tokens") != nullptr;
    for (int64_t t = 0; t < sequence.length; ++t) {
      const Token token = advance(state, t);
      const Vector out = applyMod(Output, t, token.y, token.z, token.v);
      std::ranges::transform(out, result("out", t, h),
                             [&](double x) { return sequence.sound ? x : NAN; });
      if (speculative && sequence.sound)
        writeState("final_state", sequence.destinations[t], state);
    }
    if (!speculative)
      writeState("final_state", sequence.destinations[0], state);
  }

  void backward() {
    std::vector<Vector> checkpoints;
    Vector state = readState("initial_state"), dState = readState("d_final_state");
    for (int64_t t = 0; t < sequence.length; ++t) {
      if (t % checkpointEvery == 0)
        checkpoints.push_back(state);
      advance(state, t);
    }
    for (; !checkpoints.empty(); checkpoints.pop_back()) {
      const int64_t first = (std::ssize(checkpoints) - 1) * checkpointEvery;
      std::vector<Vector> states = {checkpoints.back()};
      std::vector<Token> tokens;
      for (int64_t t = first; t < std::min(first + checkpointEvery, sequence.length); ++t)
        tokens.push_back(advance(states.emplace_back(states.back()), t));
      for (int64_t i = std::ssize(tokens) - 1; i >= 0; --i)
        retreat(dState, first + i, tokens[i], states[i], states[i + 1]);
    }
    writeState("d_initial_state", b, dState);
  }

private:
  struct Token {
    Vector q, k, v, z, g, beta; ///< As they are given.
    Vector query, key;          ///< Normalised.
    Vector decay, error, update, y;
    double step = 0;
  };

  Vector read(const char *name, int64_t t, int64_t head, int64_t count, double absent = 0) const {
    Vector values(count, absent);
    if (const View *tensor = call.find(name))
      for (int64_t d = 0; d < count; ++d)
        values[d] = tensor->shape.size() == 3
                        ? tensor->get({sequence.batch, sequence.start + t, head})
                        : tensor->get({sequence.batch, sequence.start + t, head, d});
    return values;
  }

  double *result(const char *name, int64_t t, int64_t head) const {
    return shared.results.outputs.at(name).at({sequence.batch, sequence.start + t, head});
  }
  void keep(const char *name, int64_t t, const Vector &values) const {
    if (shared.results.outputs.contains(name))
      std::ranges::copy(values, result(name, t, h));
  }

  std::pair<int64_t, int64_t> placeInState(int64_t i) const {
    const int64_t c = i / call.valueDim, d = i % call.valueDim;
    return call.spec[scan::stateVFirst] ? std::pair(d, c) : std::pair(c, d);
  }
  Vector readState(const char *name) const {
    Vector state(call.keyDim * call.valueDim);
    const View *tensor = call.find(name);
    if (tensor && sequence.source >= 0 && sequence.source < tensor->shape[0])
      for (int64_t i = 0; i < std::ssize(state); ++i)
        state[i] = tensor->get({sequence.source, h, placeInState(i).first, placeInState(i).second});
    return state;
  }
  void writeState(const char *name, int64_t slot, const Vector &state) const {
    const auto found = shared.results.outputs.find(name);
    if (found != shared.results.outputs.end() && slot >= 0 && slot < found->second.shape[0])
      for (int64_t i = 0; i < std::ssize(state); ++i)
        *found->second.at({slot, h, placeInState(i).first, placeInState(i).second}) = state[i];
  }

  /// `visit` gets each channel and its lane, once the mod has run there.
  template <typename Visit>
  void runMod(Which which, int64_t t, const std::array<const double *, 3> &inputs, Visit visit) {
    constexpr int64_t most = ModEvaluator::maxLanes;
    for (int64_t d = 0; d < call.widths[which]; d += most) {
      const int64_t lanes = std::min(most, call.widths[which] - d);
      evaluators[which].run({b, t, h, d, inputs[0] + d, inputs[1] + d, inputs[2] + d}, lanes);
      for (int64_t lane = 0; lane < lanes; ++lane)
        visit(d + lane, lane);
    }
  }

  Vector applyMod(Which which, int64_t t, const Vector &x, const Vector &z, const Vector &v) {
    Vector values(x.size());
    runMod(which, t, {x.data(), z.data(), v.data()}, [&](int64_t d, size_t lane) {
      const double value = evaluators[which].score(lane);
      values[d] = std::isfinite(value) ? round(value) : value;
      if (const std::string load = evaluators[which].strayLoad(lane); !load.empty()) {
        const std::scoped_lock lock(shared.mutex);
        shared.results.strayLoad = load + ", at " + describeToken(b, t, h);
      }
    });
    return values;
  }

  /// The gradients of the mod's input, of `z` and of `v`.
  std::array<Vector, 3> pullBack(Which which, int64_t t, const Vector &gradient, const Vector &x,
                                 const Vector &z, const Vector &v) {
    std::array<Vector, 3> gradients;
    gradients.fill(Vector(x.size()));
    ModEvaluator &evaluator = evaluators[which];
    const std::vector<Node> &nodes = call.mods[which].nodes;
    runMod(which, t, {x.data(), z.data(), v.data()}, [&](int64_t d, size_t lane) {
      evaluator.bounded(lane, 0);
      for (size_t id = 0; id < nodes.size(); ++id) {
        const Node &node = nodes[id];
        const auto term = [&] { return round(gradient[d] * evaluator.derivative(id).value); };
        if (node.kind == Node::Kind::Name && node.type == Node::Type::Real) {
          gradients[node.name == "z" ? 1 : node.name == "v" ? 2 : 0][d] += term();
        } else if (node.kind == Node::Kind::Load && shared.squares.contains("d_" + node.name)) {
          const double added = term();
          const int64_t place = evaluator.placeOf(id, lane);
          const std::scoped_lock lock(shared.mutex);
          shared.results.outputs.at("d_" + node.name).values[place] += added;
          shared.squares.at("d_" + node.name).values[place] += added * added;
        }
      }
    });
    return gradients;
  }

  double dot(const double *a, const Vector &b) const {
    double sum = 0;
    for (const double x : b)
      sum = round.add(sum, x * *a++);
    return sum;
  }
  double inverseNorm(const Vector &x) const {
    return call.spec[scan::qkL2norm] ? round(1 / std::sqrt(dot(x.data(), x) + 1e-6)) : 1;
  }
  Vector scaled(Vector x, double factor) const {
    for (double &each : x)
      each = round(each * factor);
    return x;
  }

  /// Sᵀ · x
  Vector readOut(const Vector &state, const Vector &x) const {
    Vector sums(call.valueDim);
    for (int64_t c = 0; c < call.keyDim; ++c)
      for (int64_t d = 0; d < call.valueDim; ++d)
        sums[d] = round.add(sums[d], state[c * call.valueDim + d] * x[c]);
    return scaled(std::move(sums), 1);
  }
  /// S · x
  Vector project(const Vector &state, const Vector &x) const {
    Vector sums(call.keyDim);
    for (int64_t c = 0; c < call.keyDim; ++c)
      sums[c] = round(dot(&state[c * call.valueDim], x));
    return sums;
  }
  void addOuter(Vector &state, const Vector &left, const Vector &right) const {
    for (int64_t c = 0; c < call.keyDim; ++c)
      for (int64_t d = 0; d < call.valueDim; ++d)
        state[c * call.valueDim + d] =
            round(state[c * call.valueDim + d] + round(left[c] * right[d]));
  }
  void decayRows(Vector &state, const Vector &decay) const {
    for (int64_t c = 0; c < call.keyDim; ++c)
      for (double &x : std::span(state).subspan(c * call.valueDim, call.valueDim))
        x = round(x * decay[c % decay.size()]);
  }

  Token advance(Vector &state, int64_t t) {
    Token token{read("q", t, keyHead, call.keyDim), read("k", t, keyHead, call.keyDim),
                read("v", t, h, call.valueDim),     read("z", t, h, call.valueDim),
                read("g", t, h, call.widths[Gate]), read("beta", t, h, 1, 1)};
    token.query = scaled(scaled(token.q, inverseNorm(token.q)), scale);
    token.key = scaled(token.k, inverseNorm(token.k));
    token.step = applyMod(Step, t, token.beta, token.beta, token.beta)[0];
    token.decay = applyMod(Gate, t, token.g, token.g, token.g);
    for (double &each : token.decay)
      each = round(std::exp(each));
    decayRows(state, token.decay);
    token.error = token.v;
    if (delta)
      std::ranges::transform(token.v, readOut(state, token.key), token.error.begin(),
                             [&](double value, double known) { return round(value - known); });
    token.update = scaled(token.error, token.step);
    addOuter(state, token.key, token.update);
    token.y = readOut(state, token.query);
    return token;
  }

  /// Takes the gradient of a normalised vector back to the raw one's, and adds that to its head's.
  void addThroughNorm(const char *name, int64_t t, const Vector &raw,
                      const Vector &gradient) const {
    const double inverse = inverseNorm(raw);
    const double along =
        call.spec[scan::qkL2norm] ? round(dot(raw.data(), gradient) * inverse * inverse) : 0;
    double *sums = result(name, t, keyHead);
    for (size_t c = 0; c < raw.size(); ++c)
      sums[c] += round(round(gradient[c] - round(along * raw[c])) * inverse);
  }

  /// Takes `dState` from after a token to before it.
  void retreat(Vector &dState, int64_t t, const Token &token, const Vector &before,
               const Vector &after) {
    auto [dY, dZ, dV] =
        pullBack(Output, t, read("d_out", t, h, call.valueDim), token.y, token.z, token.v);
    keep("d_z", t, dZ);
    addThroughNorm("d_q", t, token.q, scaled(project(after, dY), scale));
    addOuter(dState, token.query, dY);

    const Vector dUpdate = readOut(dState, token.key), dError = scaled(dUpdate, token.step);
    Vector dKey = project(dState, token.update), decayed = before;
    decayRows(decayed, token.decay);
    keep("d_beta", t,
         pullBack(Step, t, {round(dot(dUpdate.data(), token.error))}, token.beta, token.beta,
                  token.beta)[0]);
    std::ranges::transform(dV, dError, dV.begin(),
                           [&](double x, double y) { return round(x + y); });
    keep("d_v", t, dV);
    if (delta) {
      std::ranges::transform(dKey, project(decayed, dError), dKey.begin(),
                             [&](double x, double y) { return round(x - y); });
      addOuter(dState, scaled(token.key, -1), dError);
    }
    addThroughNorm("d_k", t, token.k, dKey);

    Vector dLog(token.decay.size());
    for (int64_t i = 0; i < std::ssize(dState); ++i)
      dLog[i / call.valueDim % dLog.size()] += round(dState[i] * decayed[i]);
    keep("d_g", t, pullBack(Gate, t, scaled(dLog, 1), token.g, token.g, token.g)[0]);
    decayRows(dState, token.decay);
  }

  const ScanCall &call;
  const ScanCall::Sequence &sequence;
  int64_t b, h, keyHead;
  Rounder round;
  Shared &shared;
  bool delta;
  double scale;
  std::vector<ModEvaluator> evaluators;
};

} // namespace

ScanResults runScan(const ScanCall &call, const std::vector<std::string> &names,
                    const Rounder &round) {
  Shared shared;
  for (const std::string &name : names) {
    Dense &output = shared.results.outputs[name] = Dense(call.tensors.at(name));
    if (!name.ends_with("_state"))
      std::ranges::fill(output.values, 0);
  }
  if (call.backward())
    for (const std::string &name : learntTensors(call.spec))
      shared.squares["d_" + name] = shared.results.outputs.at("d_" + name);

  // A group's heads add to the same gradients, so they go in turn.
  const int64_t keyHeads = call.tensors.at("q").shape[2], group = call.heads / keyHeads;
  parallelFor(std::ssize(call.sequences) * keyHeads, [&](int64_t task) {
    for (int64_t member = 0; member < group; ++member) {
      Head head(call, task / keyHeads, task % keyHeads * group + member, round, shared);
      call.backward() ? head.backward() : head.forward();
    }
  });
  for (const auto &[name, squares] : shared.squares)
    shared.results.spreads[name] = std::sqrt(largestOf(squares));
  return std::move(shared.results);
}

} // namespace lanewise::reference
