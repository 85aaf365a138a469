// Where there are no roles, each step is done when it is asked for.

#include "templates/Kit/Feeds/Feed.h"

namespace lanewise {
namespace {

class SerialFeed final : public Feed, Feed::Parts {
public:
  explicit SerialFeed(const Parts &parts) : Parts(parts) {
    for (const Input input : allInputs)
      buffers.push_back(loader.allocate(input));
  }

  void run(Compute compute) override {
    order.forEach(k, [&](const Work &next) {
      work = next;
      walk.emplace(k, op, work, schedule);
      pages.emplace(k);
      compute(work);
      pages.reset();
      walk.reset();
    });
  }

  Val hasTiles() override { return walk->hasNext(); }

  KvTile nextTile() override {
    tile = walk->next();
    loader.checkPages(*pages, work, tile);
    tile.lost = loader.hasLostPages(*pages, tile);
    return tile;
  }

  Vals take(Input input) override {
    const Vals &filled = buffers[static_cast<size_t>(input)];
    loader.fill(input, filled, work, tile, nullptr);
    return filled;
  }

  void releaseIf(Input, const Val &) override {}

private:
  std::vector<Vals> buffers;
  Work work;
  std::optional<TileWalk> walk;
  std::optional<ContentCheck> pages;
  KvTile tile;
};

} // namespace

std::unique_ptr<Feed> Feed::serial(const Parts &parts) {
  return std::make_unique<SerialFeed>(parts);
}

} // namespace lanewise
