#include "templates/Kit/Masks/TileJudge.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {

using Kind = lw::Probe::Kind;

TileJudge::TileJudge(KernelBuilder &k, lw::Attends op, const Work &work,
                     const TileSchedule &schedule)
    : k(k), op(op), work(work), consulted(op, schedule, k.target), probes(lw::probesOf(op)),
      heads{work.head,
            matchPattern(Value(work.heads), m_One()) ? work.head : work.head + work.heads - 1},
      queries{work.rowBegin / work.heads, (work.rowEnd - 1) / work.heads}, ofRows(k, op, work) {
  probeRows(schedule.rows);
  ofRows.bind(lw::H, heads);
  ofRows.bind(lw::Q, queries);
  if (consulted.summaries || consulted.cells)
    k.make<tile::AwaitPriorOp>();
}

/// A tile's rows are few, so the lanes read them here, with no summary.
void TileJudge::probeRows(int rows) {
  for (const lw::Probe &probe : probes) {
    if (probe.kind != Kind::Rows)
      continue;
    Extremes found(k, Bounds::typeOf(op, probe));
    dealToLanes(k, rows, [&](const Val &index) {
      Bounds point(k, op, work);
      if (probe.byHead) {
        const Row row = work.row(min(index, work.rowEnd - work.rowBegin - 1));
        point.bind(lw::H, row.head);
        point.bind(lw::Q, row.q);
      } else {
        point.bind(lw::Q, min(queries.least + index, queries.greatest));
      }
      found.include(point.value(probe));
    });
    ofRows.bind(probe, found.ofAllLanes(k));
  }
}

Verdict TileJudge::over(const Val &begin, const Val &end, const Val &group) const {
  const Ends keys{begin, min(end, work.kvEnd) - 1};
  Bounds bounds = ofRows;
  bounds.bind(lw::Kv, keys);
  if (consulted.summaries)
    consulted.summaries->read(k, bounds, work, keys, group);
  for (const lw::Probe &probe : probes)
    if (probe.kind == Kind::Table)
      bounds.bind(probe, bounds.tableEnds(probe, !group));
  const Verdict bounded = bounds.verdict();
  if (!consulted.cells)
    return bounded;

  Var any = bounded.any, all = bounded.all;
  k.when(consulted.cells->exist(k) & !group & any & !all, [&] {
    const Verdict classified = consulted.cells->read(k, work.batch, heads, queries, keys);
    any = classified.any;
    all = classified.all;
  });
  return {any, all};
}

} // namespace lanewise
