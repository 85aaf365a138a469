#include "compiler/Target/Gpu/Distributor.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

SmallVector<Type> typesOf(const Vals &vals) {
  return llvm::map_to_vector(vals, [](const Val &value) { return value.type(); });
}

} // namespace

LogicalResult Distributor::check(Operation *op) {
  for (const Type type : op->getResultTypes()) {
    if (!isa<RankedTensorType>(type))
      continue;
    const tile::LayoutAttr encoding = tile::encodingOf(type);
    const int threads = tile::threadsAt(op);
    if (!encoding || encoding.getLayout().threadCount() != threads ||
        !encoding.getLayout().repeatsByWarp(target.lanes))
      return op->emitOpError("needs a layout over ")
             << threads << " threads, in warps of " << target.lanes << ", on " << target.name;
  }
  if (!isa_and_present<tile::TileDialect>(op->getDialect()))
    return success();
  if (const StringRef reason = refusalOf(*op); !reason.empty())
    return op->emitOpError(reason) << " on " << target.name;
  return success();
}

LogicalResult Distributor::run() {
  if (llvm::any_of(kernel.getArgumentTypes(), llvm::IsaPred<RankedTensorType, tile::BufferType>))
    return kernel.emitOpError("cannot take a tile or a buffer");
  if (kernel.walk<WalkOrder::PreOrder>([&](Operation *op) { return WalkResult(check(op)); })
          .wasInterrupted())
    return failure();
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
          .Case<scf::IfOp, scf::WhileOp, tile::MapOp>([&](auto typed) { lower(typed); })
          .Case([&](tile::TransposeOp turn) { define(turn, partsOf(turn.getInput())); })
          .Case([&](tile::ReinterpretOp part) {
            define(part, Vals(ArrayRef<Val>(elementsOf(part.getInput()))
                                  .slice(part.getFirst(), layoutOf(part).valueCount())));
          })
          .Case([](tile::RealRowsOp) {})
          .Default([&](Operation *) { lowerScalar(op); });
}

Vals Distributor::scalars(ValueRange values) {
  Vals flat;
  for (const Value value : values)
    llvm::append_range(flat, partsOf(value));
  return flat;
}

Vals Distributor::scalarsLike(ValueRange values, ValueRange like) {
  Vals flat;
  for (auto [value, model] : llvm::zip_equal(values, like)) {
    const Type wanted = scalar(model).type();
    if (scalar(value).type() == wanted)
      llvm::append_range(flat, partsOf(value));
    else
      llvm::append_range(flat, wanted.isInteger(32) ? wordsOf(value) : elementsOf(value));
  }
  return flat;
}

void Distributor::defineLike(ValueRange values, ValueRange like, ValueRange flat) {
  for (auto [value, model] : llvm::zip_equal(values, like)) {
    const size_t count = partsOf(model).size();
    define(value, e.wrapAll(flat.take_front(count)));
    flat = flat.drop_front(count);
  }
}

std::pair<Val, Val> Distributor::originOf(const tile::Layout &layout, Val index) {
  Val row = e.i32(0);
  Val col = e.i32(0);
  for (const tile::Mode &mode : layout.threads) {
    Val &along = mode.axis == tile::Axis::Row ? row : col;
    along = along + (&mode == &layout.threads.back() ? index : index % mode.size) * mode.stride;
    index = index / mode.size;
  }
  return {row, col};
}

Val Distributor::extract(const Val &word, int index, Type element) {
  const unsigned bits = element.getIntOrFloatBitWidth();
  return (word >> (index * bits)).to(word.emitter().getIntegerType(bits)).as(element);
}

Vals Distributor::join(ArrayRef<Val> elements, Type word) {
  const unsigned bits = elements[0].type().getIntOrFloatBitWidth();
  const size_t each = word.getIntOrFloatBitWidth() / bits;
  Vals words;
  for (auto [i, element] : llvm::enumerate(elements)) {
    const Val wide = element.as(element.emitter().getIntegerType(bits)).u64().to(word);
    if (i % each == 0)
      words.push_back(wide);
    else
      words.back() = words.back() | wide << i % each * bits;
  }
  return words;
}

int Distributor::placeInWords(int value, Type element) {
  return tile::isE4m3(element) ? (value & ~6) | (value & 2) << 1 | (value & 4) >> 1 : value;
}

Vals Distributor::elementsOf(Value tile) {
  const Type element = tile::elementOf(tile.getType());
  if (scalar(tile).type() == element)
    return partsOf(tile);
  return llvm::map_to_vector<4>(llvm::seq(layoutOf(tile).valueCount()), [&](int value) {
    const int place = placeInWords(value, element), each = 4 / tile::bytesOf(element);
    return extract(partsOf(tile)[place / each], place % each, element);
  });
}

Vals Distributor::wordsOf(Value tile) {
  if (scalar(tile).type().isInteger(32))
    return partsOf(tile);
  Vals placed = partsOf(tile);
  for (auto [value, element] : llvm::enumerate(partsOf(tile)))
    placed[placeInWords(static_cast<int>(value), element.type())] = element;
  return join(placed, e.getI32Type());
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
  const ValueRange yielded = op.thenYield().getOperands();
  std::array<Region, 2> sides;
  for (auto [source, side] : llvm::zip_equal(op->getRegions(), sides))
    if (!source.empty())
      e.inBlock(side, {}, [&](const Vals &) {
        lowerBlock(source.front());
        e.make<scf::YieldOp>(valuesOf(scalarsLike(source.front().back().getOperands(), yielded)));
      });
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
    e.make<scf::YieldOp>(valuesOf(scalarsLike(op.getYieldOp().getOperands(), op.getInits())));
  });
  defineLike(op.getResults(), passed, loop.getResults());
}

void Distributor::lower(tile::MapOp op) {
  const tile::Layout &layout = layoutOf(op.getResult(0));
  const auto [firstRow, firstCol] = originOf(layout);
  struct Input {
    Vals elements;
    const tile::Layout *broadcast; ///< Null where it has the result's layout.
    bool byRow, byCol;
  };
  std::vector<Input> inputs;
  for (const Value input : op.getInputs()) {
    const tile::Layout &own = layoutOf(input);
    auto varies = [&](tile::Axis axis) {
      return own.valuesAlong(axis) == layout.valuesAlong(axis);
    };
    inputs.push_back({elementsOf(input), own == layout ? nullptr : &own, varies(tile::Axis::Row),
                      varies(tile::Axis::Col)});
  }
  Unroller unroller(e, op.getBody(), outer, Unroller::Columns::of(layout));
  DenseMap<int, Val> rows;

  std::vector<Vals> results(op.getNumResults());
  for (int value = 0; value < layout.valueCount(); ++value) {
    const tile::Coord at = layout.ofValue(value);
    Val &row = rows[at.row];
    if (!row.exists())
      row = firstRow + at.row;
    SmallVector<Unroller::Term> arguments = {{row, true}, {.base = firstCol, .slope = 1}};
    for (const auto &[elements, broadcast, byRow, byCol] : inputs) {
      const tile::Coord kept = {byRow ? at.row : 0, byCol ? at.col : 0};
      arguments.push_back({elements[broadcast ? broadcast->valueAt(kept) : value], byRow, byCol});
    }
    for (auto [list, element] : llvm::zip_equal(results, unroller.build(at, arguments)))
      list.push_back(element);
  }
  for (auto [result, list] : llvm::zip_equal(op.getResults(), results))
    define(result, list);
}

} // namespace lanewise
