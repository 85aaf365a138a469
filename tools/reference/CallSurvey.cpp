#include "tools/reference/Survey.h"

#include <cmath>
#include <random>
#include <utility>

namespace lanewise::reference {
namespace {

struct Kept {
  double scores = 0;
  double keys = 0; ///< Those that some query keeps, once for each kv head.
};

/// Counts what the mask mod keeps, in one row of every `step`.
Kept countMasked(const Call &call, const Mod &mask, int64_t step) {
  ModEvaluator evaluator(mask, call.tensors);
  std::mt19937_64 random(step);
  Kept kept;
  std::pair<int64_t, int64_t> sequence = {-1, -1};
  std::vector<bool> read;
  for (int64_t start = 0; start < call.rowCount(); start += step) {
    int64_t stratum = std::min(step, call.rowCount() - start);
    Row row = call.row(start + int64_t(random() % stratum));
    if (std::pair next(row.b, call.kvHeadOf(row)); std::exchange(sequence, next) != next)
      read.assign(row.kvLen, false);
    auto [begin, end] = builtInRange(call.spec, row);
    sweep(evaluator, row, begin, end, [&](int64_t first, size_t lanes) {
      for (size_t lane = 0; lane < lanes; ++lane) {
        if (evaluator.holds(lane)) {
          kept.scores += double(stratum);
          kept.keys += read[first + lane] ? 0 : 1;
          read[first + lane] = true;
        }
      }
    });
  }
  return kept;
}

Kept countBuiltIn(const Call &call) {
  Kept kept;
  for (int64_t b = 0; b < call.batch; ++b) {
    int64_t readUpTo = 0;
    for (Row row = call.sequence(b); row.q < row.qLen; ++row.q) {
      auto [begin, end] = builtInRange(call.spec, row);
      kept.scores += double(std::max<int64_t>(end - begin, 0) * call.qHeads);
      kept.keys += double(std::max<int64_t>(end - std::max(begin, readUpTo), 0) * call.kvHeads);
      readUpTo = std::max(readUpTo, end);
    }
  }
  return kept;
}

} // namespace

AuxReach auxReach(const Call &call) {
  AuxReach reach = leastReach(call.spec);
  for (const Mod &mod : {parseMask(call.spec), parseScore(call.spec)})
    widenToReach(call, mod, [](const Row &row) { return row.kvLen; }, reach);
  return reach;
}

Work measureWork(const Call &call) {
  const Spec &spec = call.spec;
  double allScores = call.scoreCount();
  if (allScores == 0)
    return {};
  constexpr double budget = 1 << 28;
  Mod mask = parseMask(spec);
  auto step = int64_t(std::ceil(allScores * double(mask.nodes.size()) / budget));
  Kept kept = mask.nodes.empty() ? countBuiltIn(call) : countMasked(call, mask, step);
  int width = spec[key::headDim] + spec[key::vHeadDim];
  Work work{2 * kept.scores * width, kept.keys * width * bytesOf(spec[key::kvDType]), step > 1};
  for (const auto &[name, tensor] : call.tensors) {
    // Only a large aux tensor matters, and it is read where the mask keeps a score.
    if (spec.aux.contains(name))
      work.bytes += tensor.bytes() * kept.scores / allScores;
    else if (name == "block_table")
      work.bytes += std::ceil(kept.keys / double(call.kvHeads * spec[key::pageSize].value_or(1))) *
                    sizeof(int32_t);
    else if (name != "k" && name != "v")
      work.bytes += tensor.bytes();
  }
  return work;
}

} // namespace lanewise::reference
