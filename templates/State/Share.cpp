#include "templates/State/Share.h"

using namespace mlir;

namespace lanewise {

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

Vals Share::spread(const Val &owned) const {
  if (rows == 1)
    return {owned};
  Vals all;
  for (int i = 0; i < rows; ++i)
    all.push_back(k.shuffle(owned, (k.threadId() & -rows) | i));
  return all;
}

Val Share::reduce(Vals partial, function_ref<Val(const Val &, const Val &)> combine) const {
  auto across = [&](const Val &value, int bit) { return k.shuffle(value, k.threadId() ^ bit); };
  // While it has several rows, a lane hands half of them to its partner and takes in the others.
  for (int bit = 1; bit < rows; bit *= 2) {
    const Val upper = (k.threadId() & bit) != 0;
    Vals kept;
    for (size_t i = 0; i < partial.size(); i += 2) {
      const Val handed = across(select(upper, partial[i], partial[i + 1]), bit);
      kept.push_back(combine(select(upper, partial[i + 1], partial[i]), handed));
    }
    partial = kept;
  }
  Val total = partial.front();
  for (int bit = rows; bit < lanes; bit *= 2)
    total = combine(total, across(total, bit));
  return total;
}

} // namespace lanewise
