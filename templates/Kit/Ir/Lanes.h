#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

/// `KernelBuilder::shuffle`, for an `i64` too.
inline Val fromLane(KernelBuilder &k, const Val &value, const Val &lane) {
  if (!value.type().isInteger(64))
    return k.shuffle(value, lane);
  return k.shuffle(value.i32(), lane).u64() | k.shuffle((value >> 32).i32(), lane).u64() << 32;
}

inline Val laneId(KernelBuilder &k) {
  return k.target.lanes == 1 ? k.i32(0) : k.threadId() % k.target.lanes;
}

/// Gives every lane all the lanes' values, joined by `join`.
inline Val acrossLanes(KernelBuilder &k, Val value, Val (*join)(const Operand &, const Operand &)) {
  for (int bit = 1; bit < k.target.lanes; bit *= 2)
    value = join(value, fromLane(k, value, k.threadId() ^ bit));
  return value;
}

constexpr int noLane = 1 << 10;

/// The first lane past `after` in which `flag` holds, or `noLane`.
inline Val nextLane(KernelBuilder &k, const Val &flag, const Val &after) {
  return acrossLanes(k, select(flag & (laneId(k) > after), laneId(k), noLane), min);
}

/// Whether `flag` holds in all of this thread's team, which is so many adjacent lanes. Every lane
/// takes part.
inline Val wholeTeam(KernelBuilder &k, const Val &flag, int team) {
  Val all = flag.i32();
  for (int bit = 1; bit < team; bit *= 2)
    all = all & k.shuffle(all, k.threadId() ^ bit);
  return all != 0;
}

/// Numbers the lanes' entries in order, after those so far. Gives this lane's first.
inline Val numberLanes(KernelBuilder &k, const Val &entries, Var &soFar) {
  const Val lane = laneId(k);
  Val through = entries;
  for (int step = 1; step < k.target.lanes; step *= 2)
    through = through + select(lane >= step, fromLane(k, through, lane - step), 0);
  const Val first = soFar + through - entries;
  soFar = soFar + fromLane(k, through, k.i32(k.target.lanes - 1));
  return first;
}

} // namespace lanewise
