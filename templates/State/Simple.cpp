// A block takes adjacent rows of one head, so all its threads branch alike.
#include "templates/State/Simple.h"

#include "dialects/Tile/Launch.h"
#include "templates/State/Cache.h"
#include "templates/State/Recurrence.h"
#include "templates/State/Together.h"

#include <deque>
#include <numeric>

using namespace mlir;

namespace lanewise {
namespace {

/// What a share reads to take all its request's tokens at once.
struct Operands {
  SmallVector<TokenInputs, 1> inputs;
  Encoded stored;

  /// Those that differ between the rows of a head with one dt.
  SmallVector<Val *> rowParts() {
    SmallVector<Val *> parts = stored.parts();
    for (TokenInputs &bundle : inputs)
      parts.append(bundle.rowParts());
    return parts;
  }
};

/// Takes one share of the state through its request's tokens.
class Update {
public:
  Update(lw::StateUpdateOp op, const StateSchedule &schedule, const Request &request,
         const Head &head, const Share &share)
      : k(share.k), request(request), share(share),
        recurrence(op, schedule.promises, request, head, share),
        cache(op, schedule.promises, request, head, share) {}

  void allAtOnce(int tokens) const {
    const Operands operands = start(tokens);
    ShareRows state = decode(share, operands.stored);
    advance(operands.inputs, state);
  }

  /// The same for this share and those below it, `stride` rows apart, in a head with one A and one
  /// dt. The block is at row `first`, and stops before `end`. B, C and dt are read once, and each
  /// share's own operands load during the one before it.
  void inPasses(int tokens, const Val &first, const Val &end, int stride) const {
    Operands operands = start(tokens);
    std::deque<Var> carried;
    for (const Val *part : operands.rowParts())
      carried.emplace_back(*part);
    k.forRange(first, end, stride, [&](Val row) {
      for (auto [part, held] : llvm::zip_equal(operands.rowParts(), carried))
        *part = held;
      const Share current = moved(row - first);
      ShareRows state = decode(current, operands.stored);
      k.when(row + stride < end, [&] {
        const Share next = moved(row - first + stride);
        Operands coming = Update(*this, next).readRowParts(tokens);
        for (auto [part, held] : llvm::zip_equal(coming.rowParts(), carried))
          held = *part;
      });
      Update(*this, current).advance(operands.inputs, state);
    });
  }

  /// `group` divides the number of tokens.
  void inGroups(int group) const {
    std::vector<std::deque<Var>> carried;
    for (const Vals &row : decode(share, cache.fetch()))
      carried.emplace_back(row.begin(), row.end());
    k.forRange(k.i32(0), request.length(), group, [&](Val first) {
      ShareRows state;
      for (const std::deque<Var> &row : carried)
        state.emplace_back(row.begin(), row.end());
      SmallVector<TokenInputs, 1> inputs = read(first, group);
      awaitTogether(inputs, {});
      advance(inputs, state);
      for (auto [row, kept] : llvm::zip_equal(state, carried))
        llvm::copy(row, kept.begin());
    });
  }

private:
  Update(const Update &other, const Share &share)
      : k(other.k), request(other.request), share(share), recurrence(other.recurrence, share),
        cache(other.cache, share) {}

  Share moved(const Val &rows) const {
    Share other = share;
    other.firstRow = share.firstRow + rows;
    return other;
  }

  SmallVector<TokenInputs, 1> read(const Val &first, int count) const {
    SmallVector<TokenInputs, 1> inputs;
    for (int i = 0; i < count; i += share.tokens)
      inputs.push_back(recurrence.read(first + i));
    return inputs;
  }

  Operands readRowParts(int tokens) const {
    SmallVector<TokenInputs, 1> inputs;
    for (int i = 0; i < tokens; i += share.tokens)
      inputs.push_back(recurrence.readRowParts(k.i32(i)));
    return {inputs, cache.fetch()};
  }

  /// The tokens' inputs are on their way while the slot is awaited.
  Operands start(int tokens) const {
    Operands operands = {read(k.i32(0), tokens), cache.fetch()};
    Vals loaded = request.loaded();
    llvm::append_range(loaded, cache.loaded());
    for (const Vals &row : operands.stored.vectors)
      llvm::append_range(loaded, row);
    awaitTogether(operands.inputs, loaded);
    return operands;
  }

  /// The first step waits for all the inputs and for `loaded`, so that they travel together.
  void awaitTogether(MutableArrayRef<TokenInputs> inputs, Vals loaded) const {
    for (TokenInputs &bundle : inputs)
      for (const Val *part : bundle.parts())
        loaded.push_back(*part);
    inputs.front().x = onceLoaded(k, inputs.front().x, loaded);
  }

  void advance(ArrayRef<TokenInputs> inputs, ShareRows &state) const {
    for (const TokenInputs &bundle : inputs)
      recurrence.step(bundle, state, [&](const Val &t) { cache.write(t, state); });
  }

  KernelBuilder &k;
  const Request &request;
  const Share &share;
  Recurrence recurrence;
  StateCache cache;
};

/// Left alone, the assembler spends every register on a loop of passes, and a core then has too few
/// loads in flight. These threads leave each enough for B, C and two shares.
void askForResidents(const Share &share, int threads) {
  constexpr int mostRows = 4, threadsWithMost = 384, threadsWithFewer = 512;
  if (share.runs.size() > 1 || share.rows > mostRows)
    return;
  const int inCore = share.rows == mostRows ? threadsWithMost : threadsWithFewer;
  share.k.getBlock()->getParentOp()->setAttr(
      tile::launch::residents, share.k.getI32IntegerAttr(std::max(inCore / threads, 1)));
}

} // namespace

void buildSimpleUpdate(ModuleOp variant, lw::StateUpdateOp op, const StateSchedule &schedule,
                       const Target &target) {
  const int dim = static_cast<int>(op.getDim());
  const int tokens = static_cast<int>(op.getTokens());
  const int span = schedule.rowsAtOnce() * schedule.passes;
  const int blocksPerHead = (dim + span - 1) / span;
  KernelBuilder k(variant, "state_update", target, schedule.threads,
                  headCount() + " * " + std::to_string(blocksPerHead));
  const Head head = Head::at(k, k.blockId() / blocksPerHead);
  const Request request(k, op, schedule.promises, head.request);

  auto shareAt = [&](const Val &first) -> Share {
    const int run = stateRun(op);
    return {.k = k,
            .lanes = schedule.lanes,
            .rows = schedule.rows,
            .run = run,
            .runs = Share::dealt(k, schedule.lanes, run, static_cast<int>(op.getDstate())),
            .firstRow = first + k.threadId() / schedule.lanes * schedule.rows,
            .rowLimit = dim % schedule.rowsAtOnce() == 0 ? Val() : k.i32(dim),
            .tokens = std::gcd(schedule.unroll, schedule.lanes / schedule.rows)};
  };
  const bool atOnce = schedule.promises.regular && schedule.unroll == tokens;
  auto pass = [&](Val first) {
    const Share share = shareAt(first);
    const Update update(op, schedule, request, head, share);
    if (atOnce)
      update.allAtOnce(tokens);
    else
      update.inGroups(schedule.unroll);
  };
  const Val first = k.blockId() % blocksPerHead * span;
  if (schedule.passes == 1) {
    pass(first);
  } else if (atOnce && schedule.promises.perHead) {
    const Share share = shareAt(first);
    askForResidents(share, schedule.threads);
    Update(op, schedule, request, head, share)
        .inPasses(tokens, first, min(first + span, dim), schedule.rowsAtOnce());
  } else {
    k.forRange(first, min(first + span, dim), schedule.rowsAtOnce(), pass);
  }
}

} // namespace lanewise
