// Where there are no roles, each step is done when it is asked for.

#include "templates/Kit/Feeds/WalkingFeed.h"

namespace lanewise {
namespace {

class SerialFeed final : public WalkingFeed {
public:
  explicit SerialFeed(const Parts &parts) : WalkingFeed(parts) {
    for (const Input input : allInputs)
      buffers.push_back(loader.allocate(input));
  }

  void run(Compute compute) override { forEachWork(compute); }

  Val hasTiles() override { return hasNext(); }

  KvTile nextTile() override {
    tile = findNext();
    tile.lost = hasLostPages(tile);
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
  KvTile tile;
};

} // namespace

std::unique_ptr<Feed> Feed::serial(const Parts &parts) {
  return std::make_unique<SerialFeed>(parts);
}

} // namespace lanewise
