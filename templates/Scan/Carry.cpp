// A block carries one slice of one head's state through a run of chunks.
//
// Where that would leave most cores idle, each sequence is cut into segments. A segment maps the
// state S before it to S·Φ + B. One kernel finds B by carrying zeros, and Φ by carrying the
// identity past zero values; a plain update's Φ is the product of its decays. A second kernel
// applies those maps in turn, and the third then carries each segment from its true start.
#include "templates/Scan/Carrier.h"
#include "templates/Scan/Mods.h"
#include "templates/Scan/States.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

constexpr int loaderRegisters = 48;

Formula segmentsOf(const Scan &scan, const ScanSchedule &schedule) {
  // With Φ, the first kernel does about twice the third's work, so few segments gain nothing.
  const int least = scan.delta ? 4 : 2, most = 32, shortest = 8;
  if (schedule.segments > 0)
    return std::to_string(schedule.segments);
  const Formula count =
      formatv("min(min(cores / ({0} * {1} * {2}), {3} / {4}), {5})", scan.rows, scan.heads,
              scan.valueSlices(), scan.tokens, shortest * chunkSize, most);
  return formatv("({0} >= {1} ? {0} : 1)", count, least);
}

/// For each segment of each head, the workspace has B, then the state at its start, and then Φ.
struct SummaryLayout {
  explicit SummaryLayout(const Scan &scan)
      : slice(scan.valueWidth * scan.keyDim * 4), start(scan.valueSlices() * slice), map(2 * start),
        bytes(map + scan.keyDim * (scan.delta ? scan.keyDim * tile::bytesOf(scan.operand) : 4)) {}

  int slice, start, map, bytes;
};

class Carry {
public:
  Carry(ModuleOp variant, const Scan &scan, const ScanSchedule &schedule, Direction direction)
      : variant(variant), scan(scan), schedule(schedule), direction(direction),
        forward(direction == Direction::Forward), segments(segmentsOf(scan, schedule)),
        layout(scan) {}

  void buildSummaries() const {
    const int slices = scan.valueSlices() + scan.delta * llvm::divideCeil(scan.keyDim, chunkSize);
    KernelBuilder k(variant, name("summarise"), scan.target, ScanFeed::threads(scan.target),
                    grid(segments + " - 1", slices));
    Carrier carrier(k, scan, schedule.stages, direction, /*silent=*/true);
    const auto task = [&] { return Task(*this, k, segments + " - 1", slices); };
    carrier.feed.run(
        schedule.residents, loaderRegisters, [&] { load(task(), carrier); },
        [&] { summarise(task(), carrier); });
  }

  void buildJoin() const {
    KernelBuilder k(variant, name("join"), scan.target, chunkThreads(scan.target),
                    grid(segments + " > 1", scan.valueSlices()));
    const Task task(*this, k, "1", scan.valueSlices());
    const ScanTiles tiles(k, scan);
    Var state = initialState(task);
    k.forRange(k.i32(0), task.lastSegment + 1, 1, [&](const Val &segment) {
      const Val summary = task.summary(segment), own = summary + (task.slice * layout.slice).u64();
      rowsAt(own + layout.start, k.getF32Type(), k.i32(scan.valueWidth)).store(k, state);
      k.when(segment < task.lastSegment, [&] {
        const Val added = readSlice(task, own);
        if (!scan.delta) {
          state = tiles.map({state, readDecays(task, summary), added},
                            [](Val, Val, const Vals &x) { return fma(x[0], x[1], x[2]); });
          return;
        }
        const Val map = k.alloc(1, scan.depth, scan.depth, scan.operand);
        k.sync();
        rowsAt(summary + layout.map, scan.operand, k.i32(scan.keyDim)).gather(k, map);
        state = tiles.product(tiles.narrow(state), map, added);
      });
    });
  }

  void buildWalk() const {
    KernelBuilder k(variant, name("carry"), scan.target, ScanFeed::threads(scan.target),
                    grid(segments, scan.valueSlices()));
    Carrier carrier(k, scan, schedule.stages, direction, /*silent=*/false);
    const auto task = [&] { return Task(*this, k, segments, scan.valueSlices()); };
    carrier.feed.run(
        schedule.residents, loaderRegisters, [&] { load(task(), carrier); },
        [&] { walk(task(), carrier); });
  }

private:
  /// This block's, in a grid with so many segments and slices.
  struct Task {
    Task(const Carry &carry, KernelBuilder &k, const Formula &segments, int slices)
        : carry(carry), k(k), slice(k.blockId() % slices) {
      const Val heads = k.intArgument(carry.scan.heads), rest = k.blockId() / slices / heads;
      head = k.blockId() / slices % heads;
      segment = rest % k.intArgument(segments);
      row = carry.scan.row(k, rest / k.intArgument(segments));
      length = max(ceilDiv(row.chunks(), k.intArgument(carry.segments)), 1);
      lastSegment = max(row.chunks() - 1, 0) / length;
    }

    void forEachChunk(function_ref<void(const Chunk &)> body) const {
      k.forRange(segment * length, min((segment + 1) * length, row.chunks()), 1, [&](Val done) {
        body(Chunk(k, carry.scan, row, carry.forward ? done : row.chunks() - 1 - done, head));
      });
    }

    Val summary(const Val &ofSegment) const {
      const Val index = (row.index * k.intArgument(carry.scan.heads) + head).u64() *
                            k.wideArgument(carry.segments) +
                        ofSegment.u64();
      return k.wideArgument("workspace + " + carry.scan.recordsBytes()) +
             index * carry.layout.bytes;
    }

    StateSlice state() const { return {k, carry.scan, head, slice}; }
    StateSlots slots() const {
      ContentCheck check(k);
      return {check, carry.scan, row};
    }

    const Carry &carry;
    KernelBuilder &k;
    Val slice, head, segment;
    ScanRow row;
    Val length, lastSegment; ///< The chunks in a segment; and the last that has any, or else 0.
  };

  std::string name(const char *step) const {
    return formatv("scan_{0}{1}", step, forward ? "" : "_back");
  }
  Formula grid(const Formula &count, int slices) const {
    return formatv("{0} * {1} * ({2}) * {3}", scan.rows, scan.heads, count, slices);
  }

  RowSource rowsAt(const Val &start, Type element, const Val &count) const {
    const int stride = scan.keyDim * tile::bytesOf(element);
    return {element, scan.keyDim,
            [=](Val at) { return Access{start + (at * stride).u64(), at < count}; }};
  }

  Val readSlice(const Task &task, const Val &start) const {
    return task.state().read(start, task.k.getF32Type(), scan.valueWidth, scan.keyDim, 1);
  }

  Val readDecays(const Task &task, const Val &summary) const {
    KernelBuilder &k = task.k;
    return k.map(k.perCol(task.state().type()), {}, [&](Val, Val col, const Vals &) {
      const Val offset = scan.byChannel ? min(col, scan.keyDim - 1) * 4 : k.i32(0);
      return Vals{k.read(summary + offset.u64() + layout.map, k.getF32Type())};
    })[0];
  }

  Val initialState(const Task &task) const {
    const StateSlots slots = task.slots();
    return task.state().load(forward ? "initial_state" : "d_final_state", slots.source,
                             slots.sound);
  }

  static void load(const Task &task, Carrier &carrier) {
    task.forEachChunk(
        [&](const Chunk &chunk) { carrier.feed.send(carrier.turnOf(chunk, task.slice)); });
  }

  /// `after` runs for each chunk, while its buffers are held.
  static void carry(const Task &task, Carrier &carrier, Var &state, Emitter::Body after = nullptr) {
    task.forEachChunk([&](const Chunk &chunk) {
      carrier.feed.use(carrier.turnOf(chunk, task.slice), [&](const Vals &buffers) {
        state = carrier.advance(state, chunk, task.slice, buffers);
        if (after)
          after();
      });
    });
  }

  void summarise(const Task &task, Carrier &carrier) const {
    KernelBuilder &k = task.k;
    const Type type = task.state().type();
    const Val firstRow = (task.slice - scan.valueSlices()) * chunkSize, ofMap = firstRow >= 0;
    Var state = k.map(type, {}, [&](Val row, Val col, const Vals &) {
      return Vals{select(ofMap & (firstRow + row == col), 1.0, 0.0)};
    })[0];
    Var decay = k.fill(scan.byChannel ? k.perCol(type) : k.perRow(type), 1);
    carry(task, carrier, state, [&] {
      if (!scan.delta)
        decay = ScanTiles(k, scan).times(decay, carrier.lastDecay());
    });

    const Val summary = task.summary(task.segment), map = summary + layout.map;
    k.when(!ofMap, [&] {
      rowsAt(summary + (task.slice * layout.slice).u64(), k.getF32Type(), k.i32(scan.valueWidth))
          .store(k, state);
    });
    if (scan.delta)
      k.when(ofMap, [&] {
        const int rowBytes = scan.keyDim * tile::bytesOf(scan.operand);
        rowsAt(map + (firstRow * rowBytes).u64(), scan.operand, scan.keyDim - firstRow)
            .store(k, state);
      });
    else
      k.store(decay, k.getF32Type(), scan.byChannel ? scan.keyDim : 1,
              [&](Val row) { return Access{map, (row == 0) & (task.slice == 0)}; });
  }

  void walk(const Task &task, Carrier &carrier) const {
    KernelBuilder &k = task.k;
    k.when(task.segment <= task.lastSegment, [&] {
      Var state = k.fill(task.state().type(), 0);
      k.when(
          k.intArgument(segments) == 1, [&] { state = initialState(task); },
          [&] {
            state = readSlice(task, task.summary(task.segment) + layout.start +
                                        (task.slice * layout.slice).u64());
          });
      carry(task, carrier, state);
      if (forward && scan.backward)
        return;
      const StateSlots slots = task.slots();
      task.state().store(state, forward ? "final_state" : "d_initial_state",
                         forward ? slots.destination(k.i32(0)) : slots.source,
                         slots.sound & (task.segment == task.lastSegment));
    });
  }

  ModuleOp variant;
  const Scan &scan;
  const ScanSchedule &schedule;
  Direction direction;
  bool forward;
  Formula segments;
  SummaryLayout layout;
};

} // namespace

void buildCarry(ModuleOp variant, const Scan &scan, const ScanSchedule &schedule,
                Direction direction) {
  const Carry carry(variant, scan, schedule, direction);
  if (schedule.segments != 1) {
    carry.buildSummaries();
    carry.buildJoin();
  }
  carry.buildWalk();
}

void sketchCarry(KernelBuilder &k, const Scan &scan, const ScanSchedule &schedule) {
  const Carrier carrier(k, scan, schedule.stages,
                        scan.backward && !OutputSlopes(scan).needY ? Direction::Reverse
                                                                   : Direction::Forward,
                        /*silent=*/false);
}

Formula scanWorkspaceBytes(const Scan &scan, const ScanSchedule &schedule) {
  return formatv("{0} + ({1} > 1 ? {2} * {3} * {1} * {4} : 0)", scan.recordsBytes(),
                 segmentsOf(scan, schedule), scan.rows, scan.heads, SummaryLayout(scan).bytes);
}

} // namespace lanewise
