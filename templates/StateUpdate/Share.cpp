#include "templates/StateUpdate/Share.h"

using namespace mlir;

namespace lanewise {
namespace {

Val across(KernelBuilder &k, const Val &value, int bit) {
  return k.shuffle(value, k.threadId() ^ bit);
}

/// While it has several values, a lane hands half of them to its partner and takes in the others.
/// It ends with the one that its number names, from `bit` up.
Val trade(KernelBuilder &k, Vals partial, int bit, Share::Combine combine) {
  for (; partial.size() > 1; bit *= 2) {
    const Val upper = (k.threadId() & bit) != 0;
    Vals kept;
    for (size_t i = 0; i < partial.size(); i += 2) {
      const Val handed = across(k, select(upper, partial[i], partial[i + 1]), bit);
      kept.push_back(combine(select(upper, partial[i + 1], partial[i]), handed));
    }
    partial = kept;
  }
  return partial.front();
}

/// Combines the values of the team's lanes whose numbers differ only from `bit` up.
Val pool(const Share &share, Val total, int bit, Share::Combine combine) {
  for (; bit < share.lanes; bit *= 2)
    total = combine(total, across(share.k, total, bit));
  return total;
}

Val fromOwner(const Share &share, const Val &owned, int token, int row) {
  const int owners = share.rows * share.tokens;
  if (owners == 1)
    return owned;
  return share.k.shuffle(owned, (share.k.threadId() & -owners) | (token * share.rows + row));
}

} // namespace

Share Share::at(KernelBuilder &k, lw::StateUpdateOp op, const StateSchedule &schedule,
                const Val &first) {
  const int dim = static_cast<int>(op.getDim());
  const int run = stateRun(op);
  return {.k = k,
          .lanes = schedule.lanes,
          .rows = schedule.rows,
          .run = run,
          .runs = dealt(k, schedule.lanes, run, static_cast<int>(op.getDstate())),
          .firstRow = first + k.threadId() / schedule.lanes * schedule.rows,
          .rowLimit = dim % schedule.rowsAtOnce() == 0 ? Val() : k.i32(dim)};
}

SmallVector<Share::Run> Share::dealt(KernelBuilder &k, int lanes, int run, int dstate) {
  const Val own = k.threadId() % lanes * run;
  SmallVector<Run> runs;
  for (int first = 0; first < dstate; first += lanes * run) {
    const Val column = own + first;
    runs.push_back(first + lanes * run <= dstate ? Run{column, k.flag(true)}
                                                 : Run{min(column, dstate - run), column < dstate});
  }
  return runs;
}

Val Share::row(const Val &i) const {
  return rowLimit.exists() ? min(firstRow + i, rowLimit - 1) : firstRow + i;
}

Val Share::live(const Val &i) const {
  return rowLimit.exists() ? firstRow + i < rowLimit : k.flag(true);
}

Val Share::own() const { return k.threadId() % rows; }

Val Share::writesOwn() const { return live(own()) & (k.threadId() % lanes < rows); }

Val Share::ownToken() const { return tokens == 1 ? k.i32(0) : k.threadId() / rows % tokens; }

Val Share::writesOwnToken() const { return live(own()) & (k.threadId() % lanes < rows * tokens); }

Vals Share::spread(const Val &owned, int token) const {
  Vals all;
  for (int i = 0; i < rows; ++i)
    all.push_back(fromOwner(*this, owned, token, i));
  return all;
}

Val Share::ofToken(const Val &owned, int token) const {
  return tokens == 1 ? owned : fromOwner(*this, owned, token, 0);
}

Val Share::reduce(Vals partial, Combine combine) const {
  return pool(*this, reduceRows(std::move(partial), combine), rows, combine);
}

Val Share::reduceRows(Vals partial, Combine combine) const {
  return trade(k, std::move(partial), 1, combine);
}

Val Share::reduceTokens(Vals partial, Combine combine) const {
  return pool(*this, trade(k, std::move(partial), rows, combine), rows * tokens, combine);
}

} // namespace lanewise
