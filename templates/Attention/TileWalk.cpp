#include "templates/Attention/TileWalk.h"

#include "templates/Mods/Inline.h"

namespace lanewise {

TileWalk::TileWalk(KernelBuilder &k, lw::AttentionOp op, const Work &work, int cols)
    : k(k), bounds(op.getBounds()), work(work), cols(cols), upcoming(firstLiveFrom(work.kvBegin)) {}

TileWalk::Bounds TileWalk::boundsOver(const Val &begin, const Val &end) const {
  if (bounds.empty())
    return {k.flag(true), k.flag(true)};
  mlir::IRMapping known;
  auto bind = [&](lw::ModArg name, const Val &least, const Val &greatest) {
    known.map(bounds.getArgument(2 * name), mlir::Value(least.i64()));
    known.map(bounds.getArgument(2 * name + 1), mlir::Value(greatest.i64()));
  };
  bind(lw::H, work.head, work.head + work.heads - 1);
  bind(lw::Q, work.rowBegin / work.heads, (work.rowEnd - 1) / work.heads);
  bind(lw::Kv, begin, min(end, work.kvEnd) - 1);
  for (const auto &[name, value] : work.fixedNames())
    bind(name, value, value);
  const Vals answers = inlineMod(k, bounds.front(), known);
  return {answers[0], answers[1]};
}

/// Skips ever longer empty spans, then bisects the first that may not be empty, so a gap costs the
/// logarithm of its length.
Val TileWalk::firstLiveFrom(const Val &from) const {
  if (bounds.empty())
    return from;
  Var at = from;
  Var span = k.i32(cols);
  Var bisecting = k.flag(false);
  Var found = k.flag(false);
  k.loop([&] { return (at < work.kvEnd) & !found; },
         [&] {
           const Val live = boundsOver(at, at + span).any;
           found = live & (span == cols);
           at = select(live, at, at + span);
           bisecting = bisecting | live;
           const Val longer = select(span <= lw::maxExtent / 4, span * 4, span);
           span = select(bisecting, max(span / 2, cols), longer);
         });
  return at;
}

KvTile TileWalk::next() {
  const Val begin = upcoming;
  const Val end = begin + cols;
  upcoming = firstLiveFrom(end);
  return {begin, boundsOver(begin, end).all & (end <= work.kvEnd), hasNext()};
}

} // namespace lanewise
