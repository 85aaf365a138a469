#pragma once

#include "templates/Kit/Masks/MaskAids.h"

namespace lanewise {

/// Judges a mask over ranges of keys, for the rows of one piece of work.
class TileJudge {
public:
  /// All the lanes take part. The op has a mask.
  TileJudge(KernelBuilder &k, lw::Attends op, const Work &work, const TileSchedule &schedule);

  const MaskAids &aids() const { return consulted; }

  /// Over the keys from `begin`, which is before the work's last, up to `end`. Where aids are
  /// consulted, they are one tile, or with `group` they lie in one group of tiles.
  Verdict over(const Val &begin, const Val &end, const Val &group) const;

private:
  void probeRows(int rows);

  KernelBuilder &k;
  lw::Attends op;
  Work work;
  MaskAids consulted;
  llvm::SmallVector<lw::Probe> probes;
  Ends heads, queries;
  Bounds ofRows; ///< With all that ignores kv bound.
};

} // namespace lanewise
