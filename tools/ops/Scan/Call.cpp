#include "tools/ops/Scan/Recurrence.h"
#include "tools/reference/Faults.h"

#include <set>

namespace lanewise::reference {

ScanCall::ScanCall(Spec stated, Views given, const Scalars &scalars)
    : CallArguments(std::move(stated), std::move(given), scalars), heads(tensors.at("v").shape[2]),
      keyDim(spec[scan::headDim]), valueDim(spec[key::vHeadDim]),
      widths{spec[scan::decay] == scan::Decay::Channel ? keyDim : 1, 1, valueDim} {
  std::ranges::transform(scan::modTexts(spec), mods.begin(),
                         [&](const std::string &text) { return parseReal(spec, text); });
  const Dims &shape = tensors.at("v").shape;
  const View *starts = find("cu_seqlens");
  if (const std::string fault = starts ? findBadOffset("cu_seqlens", *starts, shape[1]) : "";
      !fault.empty()) {
    faults.push_back(fault);
    specified = false;
  }
  std::set<int64_t> written;
  for (int64_t b = 0; b < (starts ? starts->shape[0] - 1 : shape[0]); ++b) {
    Sequence &sequence = sequences.emplace_back(Sequence{starts ? 0 : b, 0, shape[1], b, {b}});
    if (starts)
      std::tie(sequence.start, sequence.length) = packedSpan(*starts, b, shape[1]);
    readSlots(sequence, b);
    const View *final = find("final_state");
    for (const int64_t slot : std::set(sequence.destinations.begin(), sequence.destinations.end()))
      if (final && slot >= 0 && slot < final->shape[0] && !written.insert(slot).second) {
        faults.push_back("state_batch_indices or its destinations give slot " +
                         std::to_string(slot) + " to two sequences");
        specified = false;
      }
  }
}

void ScanCall::readSlots(Sequence &sequence, int64_t b) {
  const auto columns = [](const View *table) {
    return table->shape.size() > 1 ? table->shape[1] : 1;
  };
  const auto entry = [&](const View *table, int64_t column) {
    return table->shape.size() > 1 ? table->integer({b, column}) : table->integer({b});
  };
  const View *sources = find("state_batch_indices"), *targets = find("dst_state_batch_indices");
  const View *accepted = find("num_accepted_tokens");
  if (!accepted) {
    sequence.source = sources ? entry(sources, 0) : b;
    sequence.destinations = {targets ? entry(targets, 0) : sequence.source};
    return;
  }
  sequence.destinations.clear();
  const int64_t count = std::max<int64_t>(accepted->integer({b}), 1);
  const size_t before = faults.size();
  if (count > columns(sources) && sequence.length > 0)
    faults.push_back(describeEntry("num_accepted_tokens", *accepted, b) + ", past the slots");
  if (sequence.length > columns(targets))
    faults.push_back("dst_state_batch_indices has too few columns for row " + std::to_string(b));
  sequence.sound = faults.size() == before;
  sequence.source = entry(sources, std::min(count, columns(sources)) - 1);
  for (int64_t t = 0; sequence.sound && t < sequence.length; ++t)
    sequence.destinations.push_back(entry(targets, t));
}

AuxReach auxReach(const ScanCall &call) {
  constexpr int64_t maxLanes = ModEvaluator::maxLanes;
  static constexpr std::array<double, maxLanes> zeros{};
  AuxReach reach = leastReach(call.spec);
  const ModEvaluator::IndexVisitor widen = widener(reach);
  for (size_t which = 0; which < call.mods.size(); ++which) {
    ModEvaluator evaluator(call.mods[which], call.tensors);
    for (int64_t b = 0; b < std::ssize(call.sequences); ++b)
      for (int64_t i = 0; i < call.sequences[b].length * call.heads; ++i)
        for (int64_t d = 0; d < call.widths[which]; d += maxLanes) {
          evaluator.run(
              {b, i / call.heads, i % call.heads, d, zeros.data(), zeros.data(), zeros.data()},
              std::min(call.widths[which] - d, maxLanes));
          evaluator.visitExtremeIndices(widen);
        }
  }
  return reach;
}

} // namespace lanewise::reference
