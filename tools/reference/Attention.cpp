#include "tools/reference/Attention.h"

#include "tools/reference/Compare.h"
#include "tools/reference/Dropout.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lanewise::reference {
namespace {

constexpr size_t blockKeys = Sequence::blockKeys;
static_assert(blockKeys <= ModEvaluator::maxLanes);

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double epsilon32 = std::numeric_limits<float>::epsilon();

using Block = std::array<double, blockKeys>;

/// Each dot product is summed in order, in `Real`.
template <class Real>
Block scaledDots(const std::vector<float> &query, const Sequence &sequence, size_t first,
                 double scale) {
  constexpr size_t run = 16;
  Block dots;
  for (size_t lane = 0; lane < blockKeys; lane += run) {
    std::array<Real, run> sums{};
    for (size_t d = 0; d < query.size(); ++d) {
      const float *keys = sequence.keys(first, d) + lane;
      for (size_t i = 0; i < run; ++i)
        sums[i] += Real(query[d]) * Real(keys[i]);
    }
    for (size_t i = 0; i < run; ++i)
      dots[lane + i] = sums[i] * Real(scale);
  }
  return dots;
}

/// The greatest term, and the sum of exp(term - greatest). Kept apart, they lose nothing to a huge
/// score. The sum is 0 when every term is -inf.
template <class Real> struct ExpSum {
  template <class Keys, class Member>
  ExpSum(const Keys &keys, Member term, Real sink) : greatest(sink) {
    for (const auto &key : keys)
      if (std::isnan(key.*term) || key.*term > greatest)
        greatest = key.*term;
    if (greatest == -inf)
      return;
    sum = std::exp(sink - greatest);
    for (const auto &key : keys)
      sum += std::exp(key.*term - greatest);
  }

  Real weight(Real term) const { return sum == 0 ? 0 : std::exp(term - greatest) / sum; }
  Real log() const { return greatest + std::log(sum); }

  Real greatest, sum = 0;
};

template <class Real> void addScaled(std::vector<Real> &sum, Real weight, const float *value) {
  for (size_t d = 0; d < sum.size(); ++d)
    sum[d] += weight * value[d];
}

} // namespace

RowAttention::RowAttention(const Spec &spec, const Views &tensors, const Mod &maskMod,
                           const Mod &scoreMod)
    : spec(spec), tensors(tensors) {
  if (!maskMod.nodes.empty())
    mask.emplace(maskMod, tensors);
  if (!scoreMod.nodes.empty())
    score.emplace(scoreMod, tensors);
}

RowResult RowAttention::attend(const Row &row, const std::byte *q, const Sequence &sequence,
                               float qScale) {
  result = {};
  kept.clear();
  query = loadVector(spec[isFp8(spec) ? key::qDType : key::dtype], q, spec[key::headDim]);
  for (float &element : query)
    element *= qScale;
  auto [begin, end] =
      sequence.isChosen ? std::pair<int64_t, int64_t>(0, sequence.size()) : builtInRange(spec, row);
  constexpr int64_t step = blockKeys;
  for (int64_t first = begin / step * step; begin < end && first < end; first += step)
    scoreBlock(row, sequence, first, std::max(begin, first) - first, std::min(end - first, step));
  const Dropout dropout(spec, tensors, row);
  for (Key &key : kept)
    key.dropout = dropout.factor(int64_t(key.kv));
  double sink = tensors.contains("sinks") ? tensors.at("sinks").get({row.h}) : -inf;
  softmax(sequence, sink);
  if (isFp8(spec))
    fp8Softmax(sequence, float(sink));
  else
    plainSoftmax(sequence, float(sink));
  return std::move(result);
}

void RowAttention::scoreBlock(const Row &row, const Sequence &sequence, size_t first, size_t begin,
                              size_t end) {
  std::span<const int64_t> keys = sequence.positionsOf(first, end);
  if (mask)
    mask->run(row, keys, nullptr, Precision::Float64);
  std::vector<size_t> lanes;
  for (size_t lane = begin; lane < end; ++lane)
    if (!mask || mask->holds(lane))
      lanes.push_back(lane);
  if (lanes.empty())
    return;

  Block exact = scaledDots<double>(query, sequence, first, spec[key::scale]);
  Block plain = scaledDots<float>(query, sequence, first, spec[key::scale]);
  // Rounding errors of a sum of n products add up like a random walk: sqrt(n) steps, each at most
  // an epsilon of sum |q k|, which is at most |q| |k|. An FP8 matmul's sums have 13 bits of
  // fraction.
  double drift = std::sqrt(query.size()) * (isFp8(spec) ? 0x1p-13 : epsilon32) *
                 std::abs(spec[key::scale]) * normOf(query);
  Block drifted{};
  for (size_t lane : lanes) {
    if (!isFp8(spec))
      plain[lane] = roundToPrecision(spec[key::dtype], plain[lane]);
    drifted[lane] = exact[lane] + drift * sequence.keyNorm(first + lane);
  }

  auto modify = [&](Block &scores, Precision precision) {
    if (!score)
      return;
    score->run(row, keys, scores.data(), precision);
    for (size_t lane : lanes)
      scores[lane] = score->score(lane);
  };
  modify(plain, Precision::Float32);
  modify(drifted, Precision::Float32);
  modify(exact, Precision::Float64);

  // NVIDIA's tanh has 16 good bits, which is five more than a 16-bit score has.
  const bool quickTanh = score && spec[key::dtype] != DType::F32 && score->hasTanh();
  for (size_t lane : lanes) {
    double error = std::abs(drifted[lane] - exact[lane]) + 2 * epsilon32 * std::abs(exact[lane]);
    if (quickTanh)
      error += score->bounded(lane, 0, 0x1p-16).error;
    kept.push_back({first + lane, exact[lane], exact[lane] + (std::isfinite(error) ? error : 0),
                    float(plain[lane])});
    if (mask)
      noteStrayLoad(*mask, row, keys[lane], lane);
    if (score)
      noteStrayLoad(*score, row, keys[lane], lane);
  }
}

void RowAttention::noteStrayLoad(const ModEvaluator &mod, const Row &row, int64_t kv, size_t lane) {
  if (!result.strayLoad.empty())
    return;
  if (std::string load = mod.strayLoad(lane); !load.empty())
    result.strayLoad =
        load + " at the kept position " + toString(row) + ", kv=" + std::to_string(kv);
}

void RowAttention::softmax(const Sequence &sequence, double sink) {
  ExpSum<double> total(kept, &Key::score, sink);
  result.out.resize(spec[key::vHeadDim]);
  for (const Key &key : kept) {
    double weight = total.weight(key.score) * key.dropout;
    addScaled(result.out, weight, sequence.value(key.kv));
    result.scoreBound = std::max(result.scoreBound, key.worstScore - key.score);
    result.uncancelled += weight * sequence.valueMax(key.kv);
  }
  result.lse = total.log();
  result.greatest = total.greatest;
  if (!std::isfinite(result.lse))
    return;
  // Errors of either sign in the scores move the result by no more than all of them upwards do.
  double fromScores = ExpSum<double>(kept, &Key::worstScore, sink).log() - result.lse;
  result.lseBound = fromScores + lseRounding(kept.size(), result.lse);
}

void RowAttention::plainSoftmax(const Sequence &sequence, float sink) {
  DType dtype = spec[key::dtype];
  ExpSum<float> total(kept, &Key::plainScore, sink);
  std::vector<float> out(spec[key::vHeadDim]);
  for (const Key &key : kept) {
    double weight = roundTo(dtype, total.weight(key.plainScore));
    addScaled(out, float(roundTo(dtype, weight * key.dropout)), sequence.value(key.kv));
  }
  for (float element : out)
    result.plainOut.push_back(roundTo(dtype, element));
}

void RowAttention::fp8Softmax(const Sequence &sequence, float sink) {
  constexpr float gain = 256;
  ExpSum<float> total(kept, &Key::plainScore, sink);
  std::vector<float> out(spec[key::vHeadDim]);
  if (total.sum != 0)
    for (const Key &key : kept)
      addScaled(out,
                float(roundTo(DType::F8E4M3, gain * std::exp(key.plainScore - total.greatest))),
                sequence.value(key.kv));
  for (float element : out)
    result.plainOut.push_back(
        roundTo(spec[key::dtype], total.sum == 0 ? 0 : element / (gain * total.sum)));
}

} // namespace lanewise::reference
