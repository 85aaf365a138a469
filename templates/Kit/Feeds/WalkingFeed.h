#pragma once

#include "templates/Kit/Feeds/Feed.h"

namespace lanewise {

/// A feed with no producer: the threads that compute also pick the work and walk its tiles.
class WalkingFeed : public Feed, protected Feed::Parts {
protected:
  explicit WalkingFeed(const Parts &parts) : Parts(parts) {}

  void forEachWork(Compute compute) {
    order.forEach(k, [&](const Work &next) {
      work = next;
      walk.emplace(k, op, work, schedule);
      pages.emplace(k);
      compute(work);
      pages.reset();
      walk.reset();
    });
  }

  Val hasNext() const { return walk->hasNext(); }

  /// Finds the next live tile, and checks its pages.
  KvTile findNext() {
    const KvTile tile = walk->next();
    loader.checkPages(*pages, work, tile);
    return tile;
  }

  Val hasLostPages(const KvTile &tile) const { return loader.hasLostPages(*pages, tile); }

  Work work;

private:
  std::optional<TileWalk> walk;
  std::optional<ContentCheck> pages;
};

} // namespace lanewise
