#include "dialects/Tile/Shuffles.h"

#include <bit>

namespace lanewise::tile {
namespace {

/// In shuffles, each of which costs about as much as a register's store or load.
constexpr int costOfBarriers = 16;

/// The lane and the value that hold an element of the first warp. Of copies, it is the one nearest
/// to `lane`.
std::optional<std::pair<int, int>> holderOf(const Layout &layout, Coord at, int lane, int lanes) {
  int value = 0;
  for (int weight = 1; const Mode &mode : layout.values) {
    if (mode.size > 1)
      value += (mode.axis == Axis::Row ? at.row : at.col) / mode.stride % mode.size * weight;
    weight *= mode.size;
  }
  int thread = 0;
  for (int weight = 1; const Mode &mode : layout.threads) {
    const int place = mode.axis == Axis::Row ? at.row : at.col;
    thread += (mode.stride == 0 ? lane / weight : place / mode.stride) % mode.size * weight;
    weight *= mode.size;
  }
  return thread < lanes ? std::optional(std::pair(thread, value)) : std::nullopt;
}

std::optional<Route> routeOf(const Layout &from, const Layout &to, int value, int each, int lanes) {
  Route route;
  for (int lane = 0; lane < lanes; ++lane) {
    const auto holder = holderOf(from, to.ofThread(lane) + to.ofValue(value), lane, lanes);
    if (!holder)
      return std::nullopt;
    if (lane == 0)
      route.firstLane = holder->first;
    else if (std::has_single_bit(static_cast<unsigned>(lane)))
      route.steps.push_back(holder->first ^ route.firstLane);
    int reached = route.firstLane;
    for (size_t bit = 0; bit < route.steps.size(); ++bit)
      reached ^= (lane >> bit & 1) * route.steps[bit];
    if (reached != holder->first)
      return std::nullopt;
    route.staysInLane &= reached == lane;
    route.wanted[holder->second / each] |= uint64_t{1} << lane;
  }
  return route;
}

} // namespace

std::optional<Shuffles> planShuffles(const Layout &from, const Layout &to, int elementBytes,
                                     int lanes) {
  for (int first = 0; first < from.threadCount(); first += lanes)
    if (from.ofThread(first) != to.ofThread(first))
      return std::nullopt;
  auto pairs = [&](Axis axis) { return from.runAlong(axis) % 2 + to.runAlong(axis) % 2 == 0; };
  Shuffles plan{.inPairs = elementBytes == 2 && (pairs(Axis::Row) || pairs(Axis::Col))};
  const int each = plan.inPairs ? 2 : 1;
  int budget = (from.valueCount() + to.valueCount()) / each + costOfBarriers;
  for (int value = 0; value < to.valueCount(); value += each) {
    const std::optional<Route> route = routeOf(from, to, value, each, lanes);
    if (!route || (budget -= route->staysInLane ? 0 : static_cast<int>(route->wanted.size())) < 0)
      return std::nullopt;
    plan.routes.push_back(*route);
  }
  return plan;
}

} // namespace lanewise::tile
