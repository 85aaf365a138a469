#include "tools/reference/Survey.h"

#include "tools/ops/StateUpdate/Step.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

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

std::map<std::string, Dims> leastReach(const Spec &spec) {
  std::map<std::string, Dims> reach;
  for (const auto &[name, aux] : spec.aux)
    reach[name].assign(aux.shape.size(), 1);
  return reach;
}

ModEvaluator::IndexVisitor widener(std::map<std::string, Dims> &reach) {
  return [&](const std::string &tensor, size_t axis, int64_t index) {
    constexpr int64_t far = int64_t(1) << 62;
    index = std::clamp(index, -far, far);
    reach[tensor][axis] = std::max(reach[tensor][axis], index < 0 ? -index : index + 1);
  };
}

/// The values of `kv` that a row's mods can meet.
int64_t keyCount(const Call &, const Row &row) { return row.kvLen; }
int64_t keyCount(const MlaCall &call, const Row &row) {
  return row.kvLen + call.sequence(row.b).lengths[Cmp];
}

template <class AnyCall>
void widenToReach(const AnyCall &call, const Mod &mod, std::map<std::string, Dims> &reach) {
  if (std::ranges::count(mod.nodes, Node::Kind::Load, &Node::kind) == 0)
    return;
  ModEvaluator evaluator(mod, call.tensors);
  ModEvaluator::IndexVisitor widen = widener(reach);
  auto note = [&](int64_t, size_t) { evaluator.visitExtremeIndices(widen); };
  constexpr double wholeRowScores = 1 << 22;
  double scores = 0;
  for (int64_t b = 0; b < call.batch; ++b)
    if (int64_t rows = call.firstRow(b + 1) - call.firstRow(b); rows > 0)
      scores += double(rows) * double(keyCount(call, call.row(call.firstRow(b))));
  // An odd step meets every residue of a power of two.
  int64_t step = int64_t(scores / wholeRowScores) | 1;
  for (int64_t i = 0; i < call.rowCount(); ++i) {
    Row row = call.row(i);
    int64_t keys = keyCount(call, row);
    if (i % step == 0 || i + 1 == call.rowCount() || keys <= 2) {
      sweep(evaluator, row, 0, keys, note);
    } else {
      sweep(evaluator, row, 0, 1, note);
      sweep(evaluator, row, keys - 1, keys, note);
    }
  }
}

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

std::map<std::string, Dims> auxReach(const Call &call) {
  std::map<std::string, Dims> reach = leastReach(call.spec);
  widenToReach(call, parseMask(call.spec), reach);
  widenToReach(call, parseScore(call.spec), reach);
  return reach;
}

std::map<std::string, Dims> auxReach(const MlaCall &call) {
  std::map<std::string, Dims> reach = leastReach(call.spec);
  widenToReach(call, parseScore(call.spec), reach);
  return reach;
}

std::map<std::string, Dims> auxReach(const StateCall &call) {
  static constexpr std::array<double, maxLanes> zeros{};
  std::map<std::string, Dims> reach = leastReach(call.spec);
  ModEvaluator::IndexVisitor widen = widener(reach);
  StateMods mods(call);
  int64_t dim = call.spec.state.dim;
  for (const Mod *mod : {&mods.step, &mods.gate}) {
    ModEvaluator evaluator(*mod, call.tensors);
    for (const StateRow &row : call.rows) {
      for (int64_t i = 0; i < row.length * call.heads; ++i) {
        for (int64_t d = 0; d < dim; d += maxLanes) {
          evaluator.run({row.b, i / call.heads, i % call.heads, d, zeros.data(), zeros.data()},
                        std::min(dim - d, maxLanes));
          evaluator.visitExtremeIndices(widen);
        }
      }
    }
  }
  return reach;
}

Work measureWork(const StateCall &call) {
  const StateSpec &sizes = call.spec.state;
  double tokens = 0, states = 0;
  for (const StateRow &row : call.rows) {
    tokens += double(row.length);
    states += row.slot != StateRow::none && row.length > 0 ? 1 : 0;
    states += double(row.length - std::ranges::count(row.destinations, StateRow::none));
    states += row.bufferRow != StateRow::none ? double(row.length) : 0;
  }
  auto channels = double(call.heads * sizes.dim);
  int channelBytes = sizes.dstate * bytesOf(sizes.stateDType) +
                     (call.find("state_scale") ? bytesOf(DType::F32) : 0);
  Work work{5 * tokens * channels * sizes.dstate, states * channels * channelBytes};
  for (const auto &[name, tensor] : call.tensors)
    if (name != "state" && name != "state_scale" && name != "intermediate_states_buffer" &&
        name != "intermediate_state_scales")
      work.bytes += tensor.bytes();
  return work;
}

Work measureWork(const MlaCall &call) {
  const Spec &spec = call.spec;
  double scores = call.scoreCount();
  Work work{2 * scores * (spec.headDim + spec.vHeadDim)};
  for (MlaSource source : mlaSources) {
    const MlaCall::Source &from = call.sources[source];
    for (int64_t b = 0; b < call.batch; ++b) {
      std::vector<bool> read = call.reached(source, b);
      for (int64_t entry = 0, page = -1; entry < std::ssize(read); ++entry) {
        if (!read[entry])
          continue;
        work.bytes += spec.headDim * bytesOf(spec.dtype);
        if (from.table && entry / from.cache->shape[1] != page) {
          page = entry / from.cache->shape[1];
          work.bytes += bytesOf(from.table->dtype);
        }
      }
    }
  }
  for (const auto &entry : call.tensors) {
    const View &tensor = entry.second;
    auto counted = [&](const auto &from) { return &tensor == from.cache || &tensor == from.table; };
    // A score reads at most an element or so of a large aux tensor.
    if (spec.aux.contains(entry.first))
      work.bytes += std::min(tensor.bytes(), scores * bytesOf(tensor.dtype));
    else if (std::ranges::none_of(call.sources, counted))
      work.bytes += tensor.bytes();
  }
  return work;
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
  int width = spec.headDim + spec.vHeadDim;
  Work work{2 * kept.scores * width, kept.keys * width * bytesOf(spec.kvDType), step > 1};
  for (const auto &[name, tensor] : call.tensors) {
    // Only a large aux tensor matters, and it is read where the mask keeps a score.
    if (spec.aux.contains(name))
      work.bytes += tensor.bytes() * kept.scores / allScores;
    else if (name == "block_table")
      work.bytes +=
          std::ceil(kept.keys / double(call.kvHeads * spec.pageSize.value_or(1))) * sizeof(int32_t);
    else if (name != "k" && name != "v")
      work.bytes += tensor.bytes();
  }
  return work;
}

} // namespace lanewise::reference
