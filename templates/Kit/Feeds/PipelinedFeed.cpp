// Where there are roles, the dispatchers pick the work and bring its queries, and the producer
// finds its live tiles and brings those. They alone decide, and their decisions travel as messages.
// An FP8 matmul needs its values transposed, which a further role does between two pipelines.

#include "templates/Kit/Feeds/Feed.h"
#include "templates/Kit/Masks/MaskAids.h"

namespace lanewise {
namespace {

class PipelinedFeed final : public Feed, Feed::Parts {
public:
  explicit PipelinedFeed(const Parts &parts)
      : Parts(parts), dispatchers(schedule.dispatchers(k.target)) {
    open(Input::Query, order.words() + 1);
    open(Input::Keys, 2);
    open(Input::Values, schedule.transposers > 0 ? 1 : 0);
    if (schedule.transposers > 0)
      transposed.emplace(
          k,
          k.getType<tile::PipelineType>(Loader::transposedStages, schedule.transposers,
                                        schedule.consumers(k.target), 0, /*gathers=*/false),
          Vals{loader.allocateTransposed()});
    if (loader.stagesAux())
      open(Input::Aux, 0);
    if (dispatchers > 0)
      orders.emplace(k, k.getType<tile::PipelineType>(2, dispatchers, schedule.loaders,
                                                      order.words() + 1, /*gathers=*/false));
  }

  void run(Compute compute) override {
    const RegisterSplit registers =
        splitRegisters(schedule, k.target, MaskAids(op, schedule, k.target).any());
    const auto consumer = [&] { consume(compute); };
    const auto dispatcher = [&] { dispatch(); };
    const auto follower = [&] { follow(); };
    const auto transposer = [&] { transposeValues(); };
    llvm::SmallVector<Role> roles = {{schedule.consumers(k.target), registers.consumer, consumer}};
    if (orders)
      roles.push_back({schedule.loaders, registers.producer, follower});
    roles.push_back({orders ? dispatchers : schedule.loaders, registers.producer, dispatcher});
    if (transposed)
      roles.push_back({schedule.transposers, registers.producer, transposer});
    k.roles(roles);
  }

  Val hasTiles() override {
    const Val none = (stream(Input::Keys)->ring.take(/*forMatmul=*/true)[1] & int{None}) != 0;
    releaseIf(Input::Keys, none);
    releaseIf(Input::Query, none);
    return !none;
  }

  KvTile nextTile() override {
    const Vals message = stream(Input::Keys)->ring.take(/*forMatmul=*/true);
    return {message[0], (message[1] & int{Full}) != 0, (message[1] & int{More}) != 0,
            loader.checksPages() ? (message[1] & int{Lost}) != 0 : k.flag(false),
            schedule.listed ? (message[1] >> flagBits) - 1 : Val()};
  }

  Vals take(Input input) override {
    const std::optional<Stream> &from = consumed(input);
    if (!from)
      return {};
    if (input == Input::Values || input == Input::Aux) // The others came with their messages.
      from->ring.take(/*forMatmul=*/input == Input::Values);
    return from->stage();
  }

  void releaseIf(Input input, const Val &condition) override {
    if (!consumed(input))
      return;
    Ring &ring = consumed(input)->ring;
    k.when(condition, [&] { ring.release(); });
    if (input != Input::Query) // Its turn lasts as long as the work.
      ring.advanceIf(condition);
  }

private:
  enum TileFlag { Full = 1, More = 2, None = 4, Lost = 8 };
  static constexpr int flagBits = 4; ///< Above them is a tile's slot, plus 1.

  struct Stream {
    Stream(KernelBuilder &k, tile::PipelineType type, Vals buffers)
        : ring(k, type), buffers(std::move(buffers)) {}

    Vals stage() const {
      return llvm::map_to_vector<4>(buffers, [&](const Val &first) { return ring.stageOf(first); });
    }

    Ring ring;
    Vals buffers;
  };

  std::optional<Stream> &stream(Input input) { return streams[static_cast<size_t>(input)]; }
  std::optional<Stream> &consumed(Input input) {
    return input == Input::Values && transposed ? transposed : stream(input);
  }

  void open(Input input, int words) {
    const int producers = input == Input::Query && dispatchers > 0 ? dispatchers : schedule.loaders;
    const int consumers = input == Input::Values && schedule.transposers > 0
                              ? schedule.transposers
                              : schedule.consumers(k.target);
    const auto type = k.getType<tile::PipelineType>(loader.stagesOf(input), producers, consumers,
                                                    words, loader.gathers(input));
    stream(input).emplace(k, type, loader.allocate(input));
  }

  /// The message is made once the copies are under way.
  void send(Input input, const Work &work, const KvTile &tile,
            llvm::function_ref<Vals()> message = nullptr) {
    Stream &to = *stream(input);
    to.ring.acquire();
    loader.fill(input, to.stage(), work, tile, &to.ring);
    to.ring.commit(message ? message() : Vals());
    to.ring.advance();
  }

  void sendTiles(const Work &work) {
    TileWalk walk(k, op, work, schedule);
    k.when(!walk.hasNext(), [&] { stream(Input::Keys)->ring.tell({k.i32(0), k.i32(None)}); });

    // Under overlap a tile's values are needed after the next tile's keys, so they go in that
    // order.
    Var owed = k.i32(-1);
    ContentCheck pages(k);
    k.loop([&] { return walk.hasNext() | (owed >= 0); },
           [&] {
             Var sent = k.i32(-1);
             Var full = k.flag(true);
             k.when(walk.hasNext(), [&] {
               const KvTile tile = walk.next();
               loader.checkPages(pages, work, tile);
               send(Input::Keys, work, tile, [&] {
                 const Val slot = schedule.listed ? max(tile.slot + 1, 0) << flagBits : k.i32(0);
                 return Vals{tile.begin,
                             slot | select(tile.full, int{Full}, 0) |
                                 select(tile.more, int{More}, 0) |
                                 select(loader.hasLostPages(pages, tile), int{Lost}, 0)};
               });
               sent = tile.begin;
               full = tile.full;
             });
             auto sendValues = [&](const Val &begin) {
               k.when(begin >= 0, [&] {
                 for (int slice = 0; slice < schedule.slices; ++slice)
                   send(Input::Values, sliceOf(work, schedule, slice), {begin},
                        [&] { return transposed ? Vals{k.i32(1)} : Vals(); });
               });
             };
             if (schedule.overlap)
               sendValues(owed);
             const KvTile tile{sent, full};
             k.when((sent >= 0) & loader.needsAux(tile), [&] { send(Input::Aux, work, tile); });
             if (schedule.overlap)
               owed = sent;
             else
               sendValues(sent);
           });
  }

  /// A message of work ends in a 1. All zeros say that there is no more.
  void dispatch() {
    Ring &queries = stream(Input::Query)->ring;
    order.forEach(k, [&](const Work &work) {
      Vals message = order.pack(work);
      message.push_back(k.i32(1));
      if (orders)
        orders->tell(message);
      send(Input::Query, work, {}, [&] { return message; });
      if (!orders)
        sendTiles(work);
      else if (schedule.queryStages > 1) // Claiming work any sooner would share it out less evenly.
        queries.acquire();
    });
    const Vals finished(order.words() + 1, k.i32(0));
    if (orders)
      orders->tell(finished);
    queries.tell(finished);
    if (!orders)
      dismissTransposers();
  }

  void dismissTransposers() {
    if (transposed)
      stream(Input::Values)->ring.tell({k.i32(0)});
  }

  void transposeValues() {
    Stream &from = *stream(Input::Values), &to = *transposed;
    k.loop([&] { return from.ring.take(/*forMatmul=*/false)[0] != 0; },
           [&] {
             to.ring.acquire();
             k.make<tile::TransposeCopyOp>(from.stage()[0], to.stage()[0]);
             to.ring.commit();
             from.ring.release();
             to.ring.advance();
             from.ring.advance();
           });
  }

  void forEachMessage(Ring &ring, Compute body) {
    k.loopAndAHalf(
        [&] {
          Vals message = ring.take(/*forMatmul=*/true);
          const Val going = message.pop_back_val() != 0;
          message.insert(message.begin(), going);
          return message;
        },
        [&](const Vals &message) {
          body(order.unpack(k, message));
          ring.advance();
        });
  }

  void follow() {
    forEachMessage(*orders, [&](const Work &work) {
      orders->release();
      sendTiles(work);
    });
    dismissTransposers();
  }

  void consume(Compute compute) {
    if (schedule.pingPong)
      k.make<tile::PingPongOp>(tile::PingPongStep::Start);
    forEachMessage(stream(Input::Query)->ring, compute);
  }

  int dispatchers;
  std::array<std::optional<Stream>, allInputs.size()> streams;
  std::optional<Stream> transposed;
  std::optional<Ring> orders; ///< From the dispatchers to the producer.
};

} // namespace

std::unique_ptr<Feed> Feed::pipelined(const Parts &parts) {
  return std::make_unique<PipelinedFeed>(parts);
}

} // namespace lanewise
