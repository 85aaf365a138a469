#include "tools/ops/SparseMla/Check.h"

#include "tools/ops/SparseMla/Faults.h"
#include "tools/ops/SparseMla/Latent.h"
#include "tools/reference/RowChecker.h"

namespace lanewise::reference {

Sequence sequenceOf(const MlaCall &call, const Row &row) {
  Sequence sequence(call.spec);
  for (MlaSource source : mlaSources) {
    for (int64_t entry : call.visible(source, row.b, row.q)) {
      const std::vector<float> latent = loadLatent(call, source, row.b, entry);
      sequence.add(source == Cmp ? row.kvLen + entry : entry, latent,
                   std::span(latent).first(call.spec[key::vHeadDim]));
    }
  }
  return sequence;
}

std::pair<int64_t, int64_t> groupOf(const MlaCall &, const Row &row) { return {row.b, row.q}; }
double rowCostOf(const MlaCall &) { return 2; }

namespace {

/// Looks at a few hundred rows, spread evenly.
std::string findWrongStatistic(const MlaCall &call) {
  Views sinkless = call.tensors;
  sinkless.erase("sinks");
  const Mod mask = parseMask(call.spec), score = parseScore(call.spec);
  RowAttention attention(call.spec, sinkless, mask, score);
  for (int64_t i = 0; i < call.rowCount(); i += call.rowCount() / 251 + 1) {
    const Row row = call.row(i);
    const RowResult want = attention.attend(row, call.query(row), sequenceOf(call, row));
    for (const auto &[name, wanted, bound] : {std::tuple{"key_lse", want.lse, want.lseBound},
                                              {"max_logits", want.greatest, want.scoreBound}})
      if (const double got = loadReal(DType::F32, call.lse(row, name));
          distance(got, wanted) > bound)
        return describeElement(name, toString(row), {}, got) + describeWanted(wanted, bound);
  }
  return "";
}

} // namespace

CheckReport checkMla(const MlaCall &call, const CheckOptions &options) {
  CheckReport report = RowChecker(call).run(options);
  if (call.spec[mla::statistics] && report.rowsChecked > 0)
    if (std::string wrong = findWrongStatistic(call); !wrong.empty())
      report.mismatches.push_back(wrong);
  return report;
}

AuxReach auxReach(const MlaCall &call) {
  AuxReach reach = leastReach(call.spec);
  const auto keyCount = [&](const Row &row) {
    return row.kvLen + call.sequence(row.b).lengths[Cmp];
  };
  widenToReach(call, parseScore(call.spec), keyCount, reach);
  return reach;
}

Work measureWork(const MlaCall &call) {
  const Spec &spec = call.spec;
  double scores = call.scoreCount();
  Work work{2 * scores * (spec[key::headDim] + spec[key::vHeadDim])};
  for (MlaSource source : mlaSources) {
    const MlaCall::Source &from = call.sources[source];
    for (int64_t b = 0; b < call.batch; ++b) {
      std::vector<bool> read = call.reached(source, b);
      for (int64_t entry = 0, page = -1; entry < std::ssize(read); ++entry) {
        if (!read[entry])
          continue;
        work.bytes += double(tokenSizeOf(spec) * bytesOf(from.cache->dtype));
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

} // namespace lanewise::reference
