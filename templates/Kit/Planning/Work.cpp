#include "templates/Kit/Planning/Work.h"

namespace lanewise {

Place placeInSections(const Val &index, const Val &heads, const Val &tiles, const Val &span,
                      const Val &sections) {
  const Val section = index / (span * tiles);
  const Val within = index - section * span * tiles;
  const Val firstHead = section * span;
  const Val headsHere = min(span, heads - firstHead);
  const Val rank = within / headsHere;
  return {firstHead + within - rank * headsHere,
          select(((sections - section) & 1) == 1, rank, tiles - 1 - rank)};
}

Val nextBackAndForth(KernelBuilder &k, const Val &index, const Val &round) {
  return 2 * (round + 1) * k.blockCount() - 1 - index;
}

} // namespace lanewise
