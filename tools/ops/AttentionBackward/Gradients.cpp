#include "tools/ops/AttentionBackward/Gradients.h"

#include "tools/ops/AttentionBackward/RowGradients.h"
#include "tools/reference/Compare.h"
#include "tools/reference/Parallel.h"

#include <mutex>
#include <numeric>
#include <random>

namespace lanewise::reference {
namespace {

/// The first and the last of [0, count), and about `share` of the others; in order.
Dims sampleOf(int64_t count, double share, std::mt19937_64 &random) {
  Dims sample;
  for (int64_t i = 0; i < count; ++i)
    if (i == 0 || i == count - 1 || double(random() >> 11) * 0x1p-53 < share)
      sample.push_back(i);
  return sample;
}

/// A group is one kv head of one batch row of d_k, with all the queries that add to it.
class GradientWalk {
public:
  GradientWalk(const Call &call, const CheckOptions &options, const GradientVisitor &visit)
      : call(call), options(options), visit(visit), mask(parseMask(call.spec)),
        score(parseScore(call.spec)), packed(call.spec[key::layout] == Layout::Packed),
        keyRows(packed ? call.batch : call.tensors.at("d_k").shape[0]) {}

  CheckReport run() {
    constexpr double elementCost = 6, scoreCost = 128, nodeCost = 32;
    const double cost = elementCost * (call.spec[key::headDim] + call.spec[key::vHeadDim]) +
                        scoreCost + nodeCost * double(mask.nodes.size() + score.nodes.size());
    const double afforded = options.budget / std::max(cost * call.scoreCount(), 1.0);
    std::mt19937_64 random(options.seed);
    const Dims groups = sampleOf(keyRows * call.kvHeads, std::sqrt(afforded), random);
    if (afforded < 1)
      share = afforded * double(keyRows * call.kvHeads) / double(2 * groups.size());
    else
      for (const std::string &name : learntTensors(call.spec))
        learnt[name].resize(size_t(call.tensors.at("d_" + name).bytes()) / sizeof(float));

    report.rows = call.rowCount();
    if (learnt.empty())
      parallelFor(std::ssize(groups), [&](int64_t i) { walkGroup(groups[i]); });
    else
      for (int64_t group : groups)
        walkGroup(group);
    for (const auto &[name, sums] : learnt)
      visit("d_" + name, call.tensors.at("d_" + name).data, sums);
    for (int64_t h = 0; call.find("d_sinks") && h < call.qHeads; ++h)
      walkSink(h);
    return report;
  }

private:
  /// A key's vector in a tensor that is laid out as the keys are.
  std::byte *keyAt(const std::string &name, const Row &sequence, int64_t head, int64_t kv) const {
    return call.token(call.tensors.at(name),
                      {.b = sequence.b, .h = head, .q = kv, .qStart = sequence.kvStart});
  }

  void walkGroup(int64_t group) {
    const int64_t b = group / call.kvHeads, head = group % call.kvHeads;
    const Row owner = packed ? call.sequence(b) : Row{.b = b, .kvLen = call.kvSize};
    std::mt19937_64 random(options.seed + group + 1);
    const Dims chosen = sampleOf(owner.kvLen, share, random);
    std::vector<KeyGradients> keys(owner.kvLen);
    for (int64_t kv : chosen) {
      keys[kv].dK.resize(call.spec[key::headDim]);
      keys[kv].dV.resize(call.spec[key::vHeadDim]);
    }
    for (int64_t row = b; row < (keyRows == 1 ? call.batch : b + 1); ++row)
      walkSequence(call.sequence(row), head, chosen, keys, random);
    const std::scoped_lock lock(mutex);
    for (int64_t kv : chosen) {
      visit("d_k", keyAt("d_k", owner, head, kv), keys[kv].dK);
      visit("d_v", keyAt("d_v", owner, head, kv), keys[kv].dV);
    }
  }

  /// A sampled query meets every key, and any other query the `chosen` keys.
  void walkSequence(Row row, int64_t head, const Dims &chosen, std::vector<KeyGradients> &keys,
                    std::mt19937_64 &random) {
    const DType dtype = call.spec[key::dtype];
    Dims all(row.kvLen);
    std::iota(all.begin(), all.end(), 0);
    for (int64_t kv : all) {
      keys[kv].k = {dtype, keyAt("k", row, head, kv), size_t(call.spec[key::headDim])};
      keys[kv].v = {dtype, keyAt("v", row, head, kv), size_t(call.spec[key::vHeadDim])};
    }
    RowGradients gradients(call, mask, score, learnt);
    const int64_t heads = call.qHeads / call.kvHeads;
    const Dims queries = sampleOf(heads * row.qLen, share, random);
    for (int64_t i = 0; i < heads * row.qLen; ++i) {
      row.h = head * heads + i / row.qLen;
      row.q = i % row.qLen;
      const bool sampled = std::ranges::binary_search(queries, i);
      const Sums dQ = gradients.add(row, sampled ? all : chosen, keys);
      if (!sampled)
        continue;
      const std::scoped_lock lock(mutex);
      visit("d_q", call.token(call.tensors.at("d_q"), row), dQ);
      ++report.rowsChecked;
    }
    const std::scoped_lock lock(mutex);
    if (report.inputFaults.empty())
      noteFault(report, gradients.strayLoad);
  }

  void walkSink(int64_t h) {
    const double sink = call.tensors.at("sinks").get({h});
    Sum sum;
    for (int64_t b = 0; sink != -INFINITY && b < call.batch; ++b) {
      Row row = call.sequence(b);
      for (row.h = h; row.q < row.qLen; ++row.q) {
        const double lse = loadReal(DType::F32, call.lse(row));
        if (lse == -INFINITY)
          continue;
        const Term delta = deltaOf(call, row);
        const double weight = std::exp(sink - lse),
                     drift = expRounding(std::abs(sink) + std::abs(lse));
        sum.add({weight * delta.exact, float(weight) * delta.plain,
                 weight * (delta.error + drift * std::abs(delta.exact)) + leastNormal},
                -1);
      }
    }
    visit("d_sinks", call.tensors.at("d_sinks").at({h}), {&sum, 1});
  }

  const Call &call;
  const CheckOptions &options;
  const GradientVisitor &visit;
  Mod mask, score;
  bool packed;
  int64_t keyRows;  ///< The batch rows of d_k.
  double share = 1; ///< Of a group's queries, and of its keys.
  LearntSums learnt;
  std::mutex mutex;
  CheckReport report;
};

} // namespace

CheckReport visitGradients(const Call &call, const CheckOptions &options,
                           const GradientVisitor &visit) {
  return GradientWalk(call, options, visit).run();
}

} // namespace lanewise::reference
