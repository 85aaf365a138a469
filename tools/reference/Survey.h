// What a spec's mods do over a whole call, found by evaluating them. No output is read.
#pragma once

#include "tools/reference/ModEvaluator.h"
#include "tools/reference/Work.h"

#include <algorithm>

namespace lanewise::reference {

/// For each aux tensor, the least shape that holds every index the mods give it.
using AuxReach = std::map<std::string, Dims>;

AuxReach leastReach(const Spec &spec);
ModEvaluator::IndexVisitor widener(AuxReach &reach);

AuxReach auxReach(const Call &call);
/// 2 * (head_dim + v_head_dim) FLOP for each kept score.
Work measureWork(const Call &call);

/// Runs `mod` over the keys [begin, end) of a row, and calls `after(firstKv, lanes)` for each run.
template <class After>
void sweep(ModEvaluator &mod, const Row &row, int64_t begin, int64_t end, After after) {
  static constexpr std::array<double, ModEvaluator::maxLanes> scores{};
  for (int64_t first = begin; first < end; first += ModEvaluator::maxLanes) {
    size_t lanes = std::min<int64_t>(end - first, ModEvaluator::maxLanes);
    mod.run(row, first, lanes, scores.data());
    after(first, lanes);
  }
}

/// `keyCount(row)` bounds the values of `kv` that a row's mods can meet. In a large call, only some
/// rows are tried at every key, and the others at their first and last.
template <class AnyCall, class KeyCount>
void widenToReach(const AnyCall &call, const Mod &mod, KeyCount keyCount, AuxReach &reach) {
  if (std::ranges::count(mod.nodes, Node::Kind::Load, &Node::kind) == 0)
    return;
  ModEvaluator evaluator(mod, call.tensors);
  ModEvaluator::IndexVisitor widen = widener(reach);
  auto note = [&](int64_t, size_t) { evaluator.visitExtremeIndices(widen); };
  constexpr double wholeRowScores = 1 << 22;
  double scores = 0;
  for (int64_t b = 0; b < call.batch; ++b)
    if (int64_t rows = call.firstRow(b + 1) - call.firstRow(b); rows > 0)
      scores += double(rows) * double(keyCount(call.row(call.firstRow(b))));
  // An odd step meets every residue of a power of two.
  int64_t step = int64_t(scores / wholeRowScores) | 1;
  for (int64_t i = 0; i < call.rowCount(); ++i) {
    Row row = call.row(i);
    int64_t keys = keyCount(row);
    if (i % step == 0 || i + 1 == call.rowCount() || keys <= 2) {
      sweep(evaluator, row, 0, keys, note);
    } else {
      sweep(evaluator, row, 0, 1, note);
      sweep(evaluator, row, keys - 1, keys, note);
    }
  }
}

} // namespace lanewise::reference
