// How a tile changes layout without leaving its warps.
#pragma once

#include "dialects/Tile/Layout.h"

#include <map>
#include <optional>

namespace lanewise::tile {

/// Where the lanes find one register of the result.
struct Route {
  /// Lane 0 reads from `firstLane`. Each bit of another lane's index flips the bits of its step.
  int firstLane = 0;
  std::vector<int> steps;
  bool staysInLane = true;
  /// For each register of the source that some lanes want, a bit for each of those lanes.
  std::map<int, uint64_t> wanted;
};

struct Shuffles {
  bool inPairs = false; ///< A register holds two 16-bit values.
  std::vector<Route> routes;
};

/// Nothing if an element changes warp, or if shared memory is the cheaper way.
std::optional<Shuffles> planShuffles(const Layout &from, const Layout &to, int elementBytes,
                                     int lanes);

} // namespace lanewise::tile
