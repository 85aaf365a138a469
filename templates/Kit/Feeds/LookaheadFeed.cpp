// With no producer, the consumers have all of a core's registers. They start each tile's copies
// themselves, one tile ahead.

#include "templates/Kit/Feeds/WalkingFeed.h"

namespace lanewise {
namespace {

class LookaheadFeed final : public WalkingFeed {
public:
  explicit LookaheadFeed(const Parts &parts)
      : WalkingFeed(parts), pieces(k.i32(0)), tiles(k.i32(0)), begin(k.i32(0)),
        full(k.flag(false)) {
    const int threads = schedule.consumers(k.target);
    for (const Input input : {Input::Query, Input::Keys, Input::Values}) {
      rings[index(input)].emplace(k, k.getType<tile::PipelineType>(loader.stagesOf(input), threads,
                                                                   threads, 0, /*gathers=*/true));
      buffers[index(input)] = loader.allocate(input)[0];
    }
  }

  void run(Compute compute) override {
    const auto consumer = [&] { forEachWork(compute); };
    k.roles({{schedule.consumers(k.target), 0, consumer}});
  }

  Val hasTiles() override {
    const Val any = hasNext();
    k.when(any, [&] {
      sendNext(Input::Query);
      pieces = pieces + 1;
      lookAhead();
      sendNext(Input::Values);
    });
    return any;
  }

  KvTile nextTile() override {
    more = hasNext();
    KvTile tile{begin, full, more};
    tile.lost = hasLostPages(tile);
    tiles = tiles + 1;
    k.when(more, [&] { lookAhead(); });
    return tile;
  }

  /// The next values are sent only now, when no warp is likely to need their stage any more.
  Vals take(Input input) override {
    if (input == Input::Aux)
      return {};
    if (input == Input::Values)
      k.when(more, [&] { sendNext(input); });
    const Ring &ring = ringAt(input, -1);
    ring.take(/*forMatmul=*/true);
    return {ring.stageOf(buffers[index(input)])};
  }

  void releaseIf(Input input, const Val &condition) override {
    if (input != Input::Aux)
      k.when(condition, [&] { ringAt(input, -1).release(); });
  }

private:
  static size_t index(Input input) { return static_cast<size_t>(input); }

  /// The turn at 0 is the next one, and that at -1 the one in hand.
  const Ring &ringAt(Input input, int offset) {
    Ring &ring = *rings[index(input)];
    ring.seek((input == Input::Query ? pieces : tiles) + offset);
    return ring;
  }

  void sendNext(Input input) {
    const Ring &ring = ringAt(input, 0);
    ring.acquire();
    loader.fill(input, {ring.stageOf(buffers[index(input)])}, work, {begin}, &ring);
    ring.commit();
  }

  void lookAhead() {
    const KvTile tile = findNext();
    begin = tile.begin, full = tile.full;
    sendNext(Input::Keys);
  }

  std::array<std::optional<Ring>, 3> rings;
  std::array<Val, 3> buffers;
  Var pieces, tiles; ///< How many have been begun.
  Var begin, full;   ///< Of the next tile.
  Val more;          ///< Whether there is one.
};

} // namespace

std::unique_ptr<Feed> Feed::lookahead(const Parts &parts) {
  return std::make_unique<LookaheadFeed>(parts);
}

} // namespace lanewise
