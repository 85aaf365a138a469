#include "tools/ops/AttentionBackward/RowGradients.h"

#include "tools/reference/Compare.h"
#include "tools/reference/Dropout.h"
#include "tools/reference/Sequence.h"

namespace lanewise::reference {
namespace {

/// The errors of n products add up like a random walk, each at most an epsilon of |a| |b|.
Term dot(const Operand &a, const Operand &b) {
  Term sum{.error = std::sqrt(a.elements.size()) * floatEpsilon * a.norm * b.norm};
  for (size_t d = 0; d < a.elements.size(); ++d) {
    sum.exact += double(a.elements[d]) * b.elements[d];
    sum.plain += a.elements[d] * b.elements[d];
  }
  return sum;
}

/// A doubtful factor counts twice, so that the other side of a kink leaves room for the rest.
Term times(const Term &term, Bounded factor) {
  return {term.exact * factor.value, term.plain * float(factor.value),
          term.error * std::abs(factor.value) + 2 * factor.error * std::abs(term.exact)};
}

/// As the operand of a matmul.
Term roundedTo(DType dtype, const Term &term) {
  return {term.exact, float(roundTo(dtype, term.plain)),
          term.error + epsilonOf(dtype) * std::abs(term.exact) +
              std::max(tinyOf(dtype), leastNormal)};
}

void addScaled(Sums &sums, const Term &weight, const Operand &operand) {
  for (size_t d = 0; d < sums.size(); ++d)
    sums[d].add(weight, operand.elements[d]);
}

Operand operandOf(const Call &call, const std::string &name, const Row &row) {
  const View &tensor = call.tensors.at(name);
  return {tensor.dtype, call.token(tensor, row), size_t(tensor.shape.back())};
}

} // namespace

Operand::Operand(DType dtype, const std::byte *first, size_t count)
    : elements(loadVector(dtype, first, count)), norm(normOf(elements)) {}

Term deltaOf(const Call &call, const Row &row) {
  const Term sum = dot(operandOf(call, "d_out", row), operandOf(call, "out", row));
  const std::byte *given = call.lse(row, "d_lse");
  const double dLse = given ? loadReal(DType::F32, given) : 0;
  return {sum.exact - dLse, sum.plain - float(dLse), sum.error + floatEpsilon * std::abs(dLse)};
}

struct RowGradients::Query {
  Row row;
  double lse;
  Operand q, dOut;
  Term delta;
  Dropout dropout;
  Sums &dQ;
};

RowGradients::RowGradients(const Call &call, const Mod &maskMod, const Mod &scoreMod,
                           LearntSums &learnt)
    : call(call), dtype(call.spec[key::dtype]), scale(call.spec[key::scale]),
      tanhError(dtype == DType::F32 ? 0 : 0x1p-16) {
  if (!maskMod.nodes.empty())
    mask.emplace(maskMod, call.tensors);
  if (!scoreMod.nodes.empty())
    score.emplace(scoreMod, call.tensors);
  for (size_t id = 0; id < scoreMod.nodes.size(); ++id)
    if (auto found = learnt.find(scoreMod.nodes[id].name);
        scoreMod.nodes[id].kind == Node::Kind::Load && found != learnt.end() &&
        !found->second.empty())
      learntLoads.emplace_back(id, &found->second);
}

Sums RowGradients::add(const Row &row, std::span<const int64_t> positions,
                       std::vector<KeyGradients> &keys) {
  Sums dQ(call.spec[key::headDim]);
  const double lse = loadReal(DType::F32, call.lse(row));
  const auto [begin, end] = builtInRange(call.spec, row);
  positions = {std::ranges::lower_bound(positions, begin),
               std::ranges::lower_bound(positions, std::max(begin, end))};
  if (lse == -INFINITY || positions.empty())
    return dQ;
  Query query{row,
              lse,
              operandOf(call, "q", row),
              operandOf(call, "d_out", row),
              deltaOf(call, row),
              {call.spec, call.tensors, row},
              dQ};
  constexpr size_t lanes = ModEvaluator::maxLanes;
  for (size_t first = 0; first < positions.size(); first += lanes)
    addBlock(query, positions.subspan(first, std::min(lanes, positions.size() - first)), keys);
  return dQ;
}

void RowGradients::addBlock(Query &query, std::span<const int64_t> positions,
                            std::vector<KeyGradients> &keys) {
  if (mask)
    mask->run(query.row, positions, nullptr, Precision::Float64);
  std::vector<size_t> kept;
  std::array<double, ModEvaluator::maxLanes> exact{}, plain{}, error{};
  for (size_t lane = 0; lane < positions.size(); ++lane) {
    if (mask && !mask->holds(lane))
      continue;
    if (mask)
      noteStrayLoad(*mask, query.row, positions[lane], lane);
    kept.push_back(lane);
    const Term s = times(dot(query.q, keys[positions[lane]].k), {scale});
    exact[lane] = s.exact;
    plain[lane] = roundToPrecision(dtype, s.plain);
    error[lane] = s.error;
  }
  if (score && !kept.empty()) {
    score->run(query.row, positions, plain.data(), Precision::Float32);
    for (size_t lane : kept)
      plain[lane] = score->score(lane);
    score->run(query.row, positions, exact.data(), Precision::Float64);
  }
  for (size_t lane : kept) {
    Bounded s{exact[lane], error[lane]};
    if (score) {
      s = score->bounded(lane, s.error, tanhError);
      noteStrayLoad(*score, query.row, positions[lane], lane);
    }
    if (s.value != -INFINITY)
      addScore(query, {s.value, float(plain[lane]), s.error}, lane, positions[lane],
               keys[positions[lane]]);
  }
}

void RowGradients::addScore(Query &query, const Term &s, size_t lane, int64_t kv,
                            KeyGradients &key) {
  const double weight = std::exp(s.exact - query.lse);
  // A kernel may change the base of the score and of lse before it subtracts.
  const double drift = s.error + expRounding(std::abs(s.exact) + std::abs(query.lse));
  const Term p{weight, float(roundTo(dtype, std::exp(s.plain - float(query.lse)))), weight * drift};
  const Bounded dropout{query.dropout.factor(kv)};
  addScaled(key.dV, roundedTo(dtype, times(p, dropout)), query.dOut);

  const Term dP = times(dot(query.dOut, key.v), dropout);
  const double gap = dP.exact - query.delta.exact;
  const Term dModified{p.exact * gap,
                       p.plain * (float(roundTo(dtype, dP.plain)) - query.delta.plain),
                       p.error * std::abs(gap) + p.exact * (dP.error + query.delta.error)};
  const Bounded slope = score ? score->derivative() : Bounded{1};
  const Term dScore = times(roundedTo(dtype, times(dModified, slope)), {scale});
  addScaled(query.dQ, dScore, key.k);
  addScaled(key.dK, dScore, query.q);
  for (auto [load, sums] : learntLoads)
    (*sums)[score->placeOf(load, lane)].add(
        times(roundedTo(dtype, dModified), score->derivative(load)));
}

void RowGradients::noteStrayLoad(const ModEvaluator &mod, const Row &row, int64_t kv, size_t lane) {
  if (!strayLoad.empty())
    return;
  if (std::string load = mod.strayLoad(lane); !load.empty())
    strayLoad = load + " at the kept position " + toString(row) + ", kv=" + std::to_string(kv);
}

} // namespace lanewise::reference
