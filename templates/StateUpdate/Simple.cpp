// A block takes adjacent rows of one head, so all its threads branch alike.
#include "templates/StateUpdate/Simple.h"

#include "templates/StateUpdate/Cache.h"
#include "templates/StateUpdate/Recurrence.h"
#include "templates/StateUpdate/Together.h"

#include <deque>
#include <numeric>

using namespace mlir;

namespace lanewise {
namespace {

/// Takes one share of the state through its request's tokens.
class Update {
public:
  Update(lw::StateUpdateOp op, const StateSchedule &schedule, const Request &request,
         const Head &head, const Share &share)
      : k(share.k), request(request), share(share),
        recurrence(op, schedule.promises, request, head, share),
        cache(op, schedule.promises, request, head, share) {}

  /// The tokens' inputs are on their way while the slot is awaited.
  void allAtOnce(int tokens) const {
    SmallVector<TokenInputs, 1> inputs = read(k.i32(0), tokens);
    const Encoded stored = cache.fetch();
    Vals loaded = request.loaded();
    llvm::append_range(loaded, cache.loaded());
    for (const Vals &row : stored.vectors)
      llvm::append_range(loaded, row);
    awaitTogether(inputs, loaded);
    ShareRows state = decode(share, stored);
    advance(inputs, state);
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
  SmallVector<TokenInputs, 1> read(const Val &first, int count) const {
    SmallVector<TokenInputs, 1> inputs;
    for (int i = 0; i < count; i += share.tokens)
      inputs.push_back(recurrence.read(first + i));
    return inputs;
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

  const bool atOnce = schedule.promises.regular && schedule.unroll == tokens;
  auto pass = [&](Val first) {
    Share share = Share::at(k, op, schedule, first);
    share.tokens = std::gcd(schedule.unroll, schedule.lanes / schedule.rows);
    const Update update(op, schedule, request, head, share);
    if (atOnce)
      update.allAtOnce(tokens);
    else
      update.inGroups(schedule.unroll);
  };
  const Val first = k.blockId() % blocksPerHead * span;
  if (schedule.passes == 1)
    pass(first);
  else
    k.forRange(first, min(first + span, dim), schedule.rowsAtOnce(), pass);
}

} // namespace lanewise
