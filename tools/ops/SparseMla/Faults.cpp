#include "tools/ops/SparseMla/Faults.h"

#include "tools/reference/Compare.h"
#include "tools/reference/Faults.h"

namespace lanewise::reference {
namespace {

using std::to_string;

/// An entry of a tensor of lengths that is not the one that the call took, `taken(b)`.
template <class Taken>
std::string findClamped(const MlaCall &call, const std::string &name, Taken taken) {
  const View *lengths = call.find(name);
  for (int64_t b = 0; lengths && b < call.batch; ++b)
    if (int64_t length = lengths->integer({b}); length != taken(b))
      return describeEntry(name, *lengths, b) +
             (length < 0 ? ", below 0" : ", but there is room for " + to_string(taken(b)));
  return "";
}

std::string findBadResidual(const MlaCall &call) {
  const View *residuals = call.find("cmp_residual_kv");
  int64_t ratio = call.spec[mla::cmpRatio];
  for (int64_t b = 0; residuals && b < call.batch; ++b)
    if (int64_t residual = residuals->integer({b}); residual < 0 || residual >= ratio)
      return describeEntry("cmp_residual_kv", *residuals, b) + ", outside [0, " +
             to_string(ratio - 1) + "], the tokens that make no whole entry";
  return "";
}

std::string findShortCompressedCache(const MlaCall &call) {
  const MlaCall::Source &cmp = call.sources[Cmp];
  const View *tokens = call.sources[Ori].used;
  if (!tokens || !cmp.cache || cmp.used || cmp.offsets)
    return "";
  for (int64_t b = 0; b < call.batch; ++b)
    if (call.sequence(b).lengths[Ori] / call.spec[mla::cmpRatio] > call.capacity(Cmp))
      return describeEntry("seqused_ori_kv", *tokens, b) + ", but there is room for only " +
             to_string(call.capacity(Cmp)) + " compressed entries";
  return "";
}

std::string findBadListLength(const MlaCall &call, MlaSource source) {
  const View *lengths = call.sources[source].listLengths;
  for (int64_t b = 0; lengths && b < call.batch; ++b)
    for (int64_t q = 0; q < call.sequence(b).row.qLen; ++q)
      if (int64_t length = loadInteger(lengths->dtype, call.token(*lengths, b, q));
          length != call.listLength(source, b, q))
        return argumentOf(source, "_topk_length") + " is " + to_string(length) +
               " at b=" + to_string(b) + ", q=" + to_string(q) + ", outside [0, " +
               to_string(call.sources[source].lists->shape.back()) + "]";
  return "";
}

std::string findBadPage(const MlaCall &call, MlaSource source) {
  const MlaCall::Source &from = call.sources[source];
  for (int64_t b = 0; from.table && b < call.batch; ++b) {
    std::vector<bool> read = call.reached(source, b);
    for (int64_t entry = 0; entry < std::ssize(read); ++entry)
      if (read[entry] && !call.latent(source, b, entry))
        return describePage(argumentOf(source, "_block_table"), *from.table, b,
                            entry / from.cache->shape[1], from.cache->shape[0]);
  }
  return "";
}

} // namespace

bool checkIndices(const MlaCall &call, CheckReport &report) {
  bool unspecified = noteFault(report, findBadResidual(call));
  if (const View *offsets = call.find("cu_seqlens_q"))
    unspecified |= noteFault(report, findBadOffset("cu_seqlens_q", *offsets, call.qSize));
  unspecified |= noteFault(
      report, findClamped(call, "seqused_q", [&](int64_t b) { return call.sequence(b).row.qLen; }));
  for (MlaSource source : mlaSources) {
    if (const View *offsets = call.sources[source].offsets)
      unspecified |= noteFault(report, findBadOffset(argumentOf(source, "_kv", "cu_seqlens_"),
                                                     *offsets, call.capacity(source)));
    auto lengthOf = [&](int64_t b) { return call.sequence(b).lengths[source]; };
    if (source == Ori || call.sources[source].cache)
      unspecified |=
          noteFault(report, findClamped(call, argumentOf(source, "_kv", "seqused_"), lengthOf));
    unspecified |= noteFault(report, findBadListLength(call, source));
    unspecified |= noteFault(report, findBadPage(call, source));
  }
  unspecified |= noteFault(report, findShortCompressedCache(call));
  return !unspecified;
}

} // namespace lanewise::reference
