#include "tools/reference/Survey.h"

#include "tools/reference/ModEvaluator.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace lanewise::reference {
namespace {

constexpr int64_t maxLanes = ModEvaluator::maxLanes;

/// Runs `mod` over the keys [begin, end) of a row, and calls `after(firstKv, lanes)` for each run.
template <class After>
void sweep(ModEvaluator &mod, const Row &row, int64_t begin, int64_t end, After after) {
  static constexpr std::array<double, maxLanes> scores{};
  for (int64_t first = begin; first < end; first += maxLanes) {
    size_t lanes = std::min(end - first, maxLanes);
    mod.run(row, first, lanes, scores.data());
    after(first, lanes);
  }
}

void widenToReach(const Call &call, const Mod &mod, std::map<std::string, Dims> &reach) {
  if (std::ranges::count(mod.nodes, Node::Kind::Load, &Node::kind) == 0)
    return;
  ModEvaluator evaluator(mod, call.tensors);
  ModEvaluator::IndexVisitor widen = [&](const std::string &tensor, size_t axis, int64_t index) {
    constexpr int64_t far = int64_t(1) << 62;
    index = std::clamp(index, -far, far);
    reach[tensor][axis] = std::max(reach[tensor][axis], index < 0 ? -index : index + 1);
  };
  auto note = [&](int64_t, size_t) { evaluator.visitExtremeIndices(widen); };
  constexpr double wholeRowScores = 1 << 22;
  // An odd step meets every residue of a power of two.
  int64_t step = int64_t(double(call.rowCount()) * double(call.kvSize) / wholeRowScores) | 1;
  for (int64_t i = 0; i < call.rowCount(); ++i) {
    Row row = call.row(i);
    if (i % step == 0 || i + 1 == call.rowCount() || row.kvLen <= 2) {
      sweep(evaluator, row, 0, row.kvLen, note);
    } else {
      sweep(evaluator, row, 0, 1, note);
      sweep(evaluator, row, row.kvLen - 1, row.kvLen, note);
    }
  }
}

/// Counts the scores that the mask mod keeps, in one row of every `step`.
double countKept(const Call &call, const Mod &mask, int64_t step, std::vector<bool> &keysRead) {
  ModEvaluator evaluator(mask, call.tensors);
  std::mt19937_64 random(step);
  double kept = 0;
  for (int64_t start = 0; start < call.rowCount(); start += step) {
    int64_t stratum = std::min(step, call.rowCount() - start);
    Row row = call.row(start + int64_t(random() % stratum));
    auto [begin, end] = call.builtInRange(row);
    int64_t sequence = (row.b * call.kvHeads + call.kvHeadOf(row)) * call.kvSize;
    sweep(evaluator, row, begin, end, [&](int64_t first, size_t lanes) {
      for (size_t lane = 0; lane < lanes; ++lane) {
        if (evaluator.holds(lane)) {
          kept += double(stratum);
          keysRead[sequence + first + lane] = true;
        }
      }
    });
  }
  return kept;
}

double bytesOf(const View &tensor) {
  double bytes = lanewise::bytesOf(tensor.dtype);
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis)
    bytes *= tensor.strides[axis] == 0 ? 1 : double(tensor.shape[axis]);
  return bytes;
}

} // namespace

std::map<std::string, Dims> auxReach(const Call &call) {
  std::map<std::string, Dims> reach;
  for (const auto &[name, aux] : call.spec.aux)
    reach[name].assign(aux.shape.size(), 1);
  widenToReach(call, parseMask(call.spec), reach);
  widenToReach(call, parseScore(call.spec), reach);
  return reach;
}

Work measureWork(const Call &call) {
  Work work;
  double allScores = double(call.rowCount()) * double(call.kvSize), keysRead = 0;
  if (allScores == 0)
    return work;
  if (Mod mask = parseMask(call.spec); !mask.nodes.empty()) {
    constexpr double budget = 1 << 28;
    auto step = int64_t(std::ceil(allScores * double(mask.nodes.size()) / budget));
    std::vector<bool> read(call.batch * call.kvHeads * call.kvSize);
    work.keptScores = countKept(call, mask, step, read);
    work.sampled = step > 1;
    keysRead = double(std::count(read.begin(), read.end(), true));
  } else {
    for (int64_t b = 0; b < call.batch; ++b) {
      int64_t readUpTo = 0;
      for (int64_t q = 0; q < call.qLen; ++q) {
        auto [begin, end] = call.builtInRange(call.row(b * call.qHeads * call.qLen + q));
        work.keptScores += double(std::max<int64_t>(end - begin, 0) * call.qHeads);
        keysRead += double(std::max<int64_t>(end - std::max(begin, readUpTo), 0) * call.kvHeads);
        readUpTo = std::max(readUpTo, end);
      }
    }
  }
  const Spec &spec = call.spec;
  work.bytes = keysRead * (spec.headDim + spec.vHeadDim) * lanewise::bytesOf(spec.dtype);
  for (const auto &[name, tensor] : call.tensors) {
    // Only a large aux tensor matters, and it is read where the mask keeps a score.
    if (spec.aux.contains(name))
      work.bytes += bytesOf(tensor) * work.keptScores / allScores;
    else if (name != "k" && name != "v")
      work.bytes += bytesOf(tensor);
  }
  return work;
}

} // namespace lanewise::reference
