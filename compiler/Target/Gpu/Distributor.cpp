#include "compiler/Target/Gpu/Distributor.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

SmallVector<Type> typesOf(const Vals &vals) {
  return llvm::map_to_vector(vals, [](const Val &value) { return value.type(); });
}

} // namespace

LogicalResult Distributor::run() {
  Region source;
  source.takeBody(kernel.getBody());
  Block *entry = kernel.addEntryBlock();
  for (auto [from, to] : llvm::zip_equal(source.getArguments(), entry->getArguments()))
    define(from, {e.wrap(to)});
  e.setInsertionPointToStart(entry);
  begin();
  lowerBlock(source.front());
  e.make<func::ReturnOp>();
  return failure(failed);
}

void Distributor::lowerBlock(Block &block) {
  for (Operation &op : block.without_terminator())
    if (!lowerForTarget(op))
      TypeSwitch<Operation *>(&op)
          .Case<scf::IfOp, scf::WhileOp, tile::MapOp, tile::ReduceOp>(
              [&](auto typed) { lower(typed); })
          .Default([&](Operation *) { lowerScalar(op); });
}

Vals Distributor::scalars(ValueRange values) {
  Vals flat;
  for (const Value value : values)
    llvm::append_range(flat, partsOf(value));
  return flat;
}

void Distributor::defineLike(ValueRange values, ValueRange like, ValueRange flat) {
  for (auto [value, model] : llvm::zip_equal(values, like)) {
    const size_t count = partsOf(model).size();
    define(value, e.wrapAll(flat.take_front(count)));
    flat = flat.drop_front(count);
  }
}

tile::Layout Distributor::layoutOf(Value tile) {
  return tile::encodingOf(tile.getType()).getLayout();
}

std::pair<Val, Val> Distributor::originOf(const tile::Layout &layout) {
  Val row = e.i32(0);
  Val col = e.i32(0);
  Val rest = thread;
  for (const tile::Mode &mode : layout.threads) {
    Val &along = mode.axis == tile::Axis::Row ? row : col;
    along = along + (&mode == &layout.threads.back() ? rest : rest % mode.size) * mode.stride;
    rest = rest / mode.size;
  }
  return {row, col};
}

void Distributor::lowerScalar(Operation &op) {
  Operation *copy = e.insert(op.cloneWithoutRegions());
  const Vals operands = scalars(op.getOperands());
  if (op.getNumRegions() > 0 || operands.size() != op.getNumOperands()) {
    op.emitOpError("has no lowering for this target");
    failed = true;
  }
  copy->setOperands(valuesOf(operands));
  for (auto [result, value] : llvm::zip_equal(op.getResults(), copy->getResults()))
    define(result, {e.wrap(value)});
}

void Distributor::lower(scf::IfOp op) {
  std::array<Region, 2> sides;
  for (auto [source, side] : llvm::zip_equal(op->getRegions(), sides))
    if (!source.empty())
      e.inBlock(side, {}, [&](const Vals &) {
        lowerBlock(source.front());
        e.make<scf::YieldOp>(valuesOf(scalars(source.front().back().getOperands())));
      });
  const ValueRange yielded = op.thenYield().getOperands();
  auto branch =
      e.make<scf::IfOp>(typesOf(scalars(yielded)), scalar(op.getCondition()), false, false);
  branch.getThenRegion().takeBody(sides[0]);
  branch.getElseRegion().takeBody(sides[1]);
  defineLike(op.getResults(), yielded, branch.getResults());
}

void Distributor::lower(scf::WhileOp op) {
  const Vals initial = scalars(op.getInits());
  const ValueRange passed = op.getConditionOp().getArgs();
  Region before;
  e.inBlock(before, typesOf(initial), [&](const Vals &carried) {
    defineLike(op.getBeforeArguments(), op.getInits(), valuesOf(carried));
    lowerBlock(*op.getBeforeBody());
    e.make<scf::ConditionOp>(scalar(op.getConditionOp().getCondition()), valuesOf(scalars(passed)));
  });
  auto loop = e.make<scf::WhileOp>(typesOf(scalars(passed)), valuesOf(initial));
  loop.getBefore().takeBody(before);
  e.inBlock(loop.getAfter(), loop.getResultTypes(), [&](const Vals &carried) {
    defineLike(op.getAfterArguments(), passed, valuesOf(carried));
    lowerBlock(*op.getAfterBody());
    e.make<scf::YieldOp>(valuesOf(scalars(op.getYieldOp().getOperands())));
  });
  defineLike(op.getResults(), passed, loop.getResults());
}

void Distributor::lower(tile::MapOp op) {
  const tile::Layout layout = layoutOf(op.getResult(0));
  const auto [firstRow, firstCol] = originOf(layout);
  const auto inputLayouts = llvm::map_to_vector(op.getInputs(), layoutOf);
  Unroller unroller(e, op.getBody(), outer, Unroller::Columns::of(layout));
  DenseMap<int, Val> rows;

  std::vector<Vals> results(op.getNumResults());
  for (int value = 0; value < layout.valueCount(); ++value) {
    const tile::Coord at = layout.ofValue(value);
    Val &row = rows[at.row];
    if (!row.exists())
      row = firstRow + at.row;
    SmallVector<Unroller::Term> arguments = {{row, true}, {.base = firstCol, .slope = 1}};
    for (auto [input, inputLayout] : llvm::zip_equal(op.getInputs(), inputLayouts)) {
      const bool whole = inputLayout.valueCount() == layout.valueCount();
      arguments.push_back(
          {partsOf(input)[whole ? value : inputLayout.valueAt({at.row, 0})], true, whole});
    }
    for (auto [list, element] : llvm::zip_equal(results, unroller.build(at, arguments)))
      list.push_back(element);
  }
  for (auto [result, list] : llvm::zip_equal(op.getResults(), results))
    define(result, list);
}

void Distributor::lower(tile::ReduceOp op) {
  auto combine = [&](const Val &x, const Val &y) {
    return op.getKind() == tile::Reduction::Max ? max(x, y) : x + y;
  };
  const tile::Layout from = layoutOf(op.getInput());
  const tile::Layout to = layoutOf(op.getResult());

  // Two chains for each row, so that one's latency hides the other's.
  std::vector<std::array<Val, 2>> chains(to.valueCount());
  for (auto [value, element] : llvm::enumerate(partsOf(op.getInput()))) {
    const tile::Coord at = from.ofValue(static_cast<int>(value));
    Val &chain = chains[to.valueAt({at.row, 0})][at.col % 2];
    chain = chain.exists() ? combine(chain, element) : element;
  }

  Vals results;
  bool spansWarps = false;
  for (const auto &[even, odd] : chains) {
    Val total = odd.exists() ? combine(even, odd) : even;
    int weight = 1;
    for (auto [before, after] : llvm::zip_equal(from.threads, to.threads)) {
      const bool merges = before.stride != 0 && after.stride == 0;
      if (merges && weight >= target.lanes)
        spansWarps = true;
      else if (merges)
        for (int bit = 1; bit < before.size; bit *= 2)
          total = combine(total, exchange(total, weight * bit));
      weight *= before.size;
    }
    results.push_back(total);
  }
  if (spansWarps) {
    const std::vector<Vals> shares = exchangeAmongWarps(results);
    results = shares[0];
    for (const Vals &share : llvm::drop_begin(shares))
      for (auto [total, part] : llvm::zip_equal(results, share))
        total = combine(total, part);
  }
  define(op.getResult(), results);
}

} // namespace lanewise
