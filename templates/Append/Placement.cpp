#include "templates/Append/Placement.h"

namespace lanewise {

Placement Placer::place(ContentCheck &check, const Val &batch) const {
  KernelBuilder &k = check.k;
  const Sequence sequence = sequences.at(check, batch);
  const Val length = sequence.kvLen, tokens = sequence.qLen;
  const Val countsNew = k.intArgument("kv_lens_out.given") == 0;
  const Val idle = countsNew & (length == 0);
  const Val first = select(countsNew & !idle, length - tokens, length);
  const Val end = select(idle, 0, first + tokens);
  check.require(first >= 0,
                "tensor 'kv_lens' must count a row's {} new tokens too, but gives {} in row {}",
                {tokens, length, batch});
  const Val room = k.intArgument(sequences.capacity());
  check.require(end <= room,
                "tensor 'kv_lens' must leave room for {} new tokens among the {} keys of a row, "
                "but gives {} in row {}",
                {tokens, room, length, batch});
  if (rotary) {
    const Val positions = k.intArgument("rotary_cos.size[0]");
    // The attention that follows cannot see this fault. Where no output of the append can show it
    // either, the keys past the table are stored, as NaN.
    const Val shows =
        k.target.synchronous ? k.flag(true) : k.intArgument("q.given || kv_lens_out.given") != 0;
    check.require((end <= positions) | (tokens == 0) | (!shows),
                  "tensor 'rotary_cos' has {} positions, but row {} needs {}",
                  {positions, batch, end});
  }
  return {sequence, first, idle};
}

void Placer::requirePages(ContentCheck &check, const Placement &row, const Val &member,
                          int team) const {
  const Val writes = check.passes() & !row.idle & (row.sequence.qLen > 0);
  const Val first = max(row.first - check.k.intArgument("keys_before.value"), 0);
  sequences.requirePages(check, row.sequence, first,
                         select(writes, row.first + row.sequence.qLen, 0), member, team);
}

} // namespace lanewise
