#include "templates/Attention/Feed.h"

#include "templates/Masks/MaskAids.h"

namespace lanewise {
namespace {

constexpr std::array inputs = {Input::Query, Input::Keys, Input::Values, Input::Aux};

struct Parts {
  KernelBuilder &k;
  lw::AttentionOp op;
  const AttentionSchedule &schedule;
  const WorkOrder &order;
  const Loader &loader;
};

class SerialFeed final : public Feed, Parts {
public:
  explicit SerialFeed(const Parts &parts) : Parts(parts) {
    for (const Input input : inputs)
      buffers.push_back(loader.allocate(input, 1));
  }

  void run(Compute compute) override {
    order.forEach(k, [&](const Work &next) {
      work = next;
      walk.emplace(k, op, work, schedule);
      compute(work, walk->hasNext());
      walk.reset();
    });
  }

  KvTile nextTile() override { return tile = walk->next(); }

  Vals take(Input input) override {
    const Vals &filled = buffers[static_cast<size_t>(input)];
    loader.fill(input, filled, work, tile.begin, nullptr);
    return filled;
  }

  void release(Input) override {}
  void releaseQuery(const Val &) override {}

private:
  std::vector<Vals> buffers;
  Work work;
  std::optional<TileWalk> walk;
  KvTile tile;
};

class PipelinedFeed final : public Feed, Parts {
public:
  explicit PipelinedFeed(const Parts &parts) : Parts(parts) {
    open(Input::Query, schedule.queryStages, order.words() + 1);
    open(Input::Keys, schedule.stages, 2);
    open(Input::Values, schedule.stages, 0);
    if (loader.stagesAux())
      open(Input::Aux, schedule.auxStages, 0);
  }

  void run(Compute compute) override {
    const RegisterSplit registers =
        splitRegisters(schedule, k.target, MaskAids(op, schedule, k.target).any());
    k.roles({{schedule.consumers(k.target), registers.consumer, [&] { consume(compute); }},
             {schedule.loaders, registers.producer, [&] { produce(); }}});
  }

  KvTile nextTile() override {
    const Vals message = stream(Input::Keys)->ring.take(/*forMatmul=*/true);
    return {message[0], (message[1] & int{Full}) != 0, (message[1] & int{More}) != 0};
  }

  Vals take(Input input) override {
    if (!stream(input))
      return {};
    if (input == Input::Values || input == Input::Aux) // The others came with their messages.
      stream(input)->ring.take(/*forMatmul=*/input == Input::Values);
    return stream(input)->stage();
  }

  void release(Input input) override {
    if (!stream(input))
      return;
    stream(input)->ring.release();
    stream(input)->ring.advance();
  }

  void releaseQuery(const Val &last) override {
    k.when(last, [&] { stream(Input::Query)->ring.release(); });
  }

private:
  enum TileFlag { Full = 1, More = 2 };
  enum WorkState { Finished, Empty, Live };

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

  void open(Input input, int stages, int words) {
    const auto type = k.getType<tile::PipelineType>(
        stages, schedule.loaders, schedule.consumers(k.target), words, loader.gathers(input));
    stream(input).emplace(k, type, loader.allocate(input, stages));
  }

  /// One turn of an input's pipeline, which copies nothing unless `wanted` holds.
  void send(Input input, const Work &work, const Val &begin, const Vals &message,
            const Val &wanted) {
    std::optional<Stream> &to = stream(input);
    if (!to)
      return;
    to->ring.acquire();
    k.when(wanted, [&] { loader.fill(input, to->stage(), work, begin, &to->ring); });
    to->ring.commit(message);
    to->ring.advance();
  }

  void produceWork(const Work &work) {
    TileWalk walk(k, op, work, schedule);
    const Val live = walk.hasNext();
    Vals message = order.pack(work);
    message.push_back(select(live, int{Live}, int{Empty}));
    send(Input::Query, work, {}, message, live);

    // Under overlap a tile's values are needed after the next tile's keys, so they go in that
    // order.
    Var owed = k.i32(-1);
    k.loop([&] { return walk.hasNext() | (owed >= 0); },
           [&] {
             Var sent = k.i32(-1);
             k.when(walk.hasNext(), [&] {
               const KvTile tile = walk.next();
               const Val flags = select(tile.full, int{Full}, 0) | select(tile.more, int{More}, 0);
               send(Input::Keys, work, tile.begin, {tile.begin, flags}, k.flag(true));
               sent = tile.begin;
             });
             auto sendValues = [&](const Val &begin) {
               k.when(begin >= 0, [&] { send(Input::Values, work, begin, {}, k.flag(true)); });
             };
             if (schedule.overlap)
               sendValues(owed);
             k.when(sent >= 0, [&] { send(Input::Aux, work, sent, {}, k.flag(true)); });
             if (schedule.overlap)
               owed = sent;
             else
               sendValues(sent);
           });
  }

  void produce() {
    order.forEach(k, [&](const Work &work) { produceWork(work); });
    send(Input::Query, {}, {}, Vals(order.words() + 1, k.i32(Finished)), k.flag(false));
  }

  void consume(Compute compute) {
    if (schedule.baton)
      k.make<tile::BatonOp>(tile::BatonStep::Start);
    Ring &queries = stream(Input::Query)->ring;
    Var going = k.flag(true);
    k.loop([&] { return going; },
           [&] {
             const Vals message = queries.take(/*forMatmul=*/true);
             going = message.back() != int{Finished};
             k.when(going, [&] {
               const Val live = message.back() == int{Live};
               releaseQuery(!live);
               compute(order.unpack(k, message), live);
               queries.advance();
             });
           });
  }

  std::array<std::optional<Stream>, inputs.size()> streams;
};

} // namespace

std::unique_ptr<Feed> Feed::create(KernelBuilder &k, lw::AttentionOp op,
                                   const AttentionSchedule &schedule, const WorkOrder &order,
                                   const Loader &loader) {
  const Parts parts{k, op, schedule, order, loader};
  if (k.target.roles)
    return std::make_unique<PipelinedFeed>(parts);
  return std::make_unique<SerialFeed>(parts);
}

} // namespace lanewise
