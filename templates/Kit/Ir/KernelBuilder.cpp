#include "templates/Kit/Ir/KernelBuilder.h"

#include "dialects/Tile/Launch.h"

using namespace mlir;

namespace lanewise {
namespace {

RankedTensorType laidOut(const tile::Layout &layout, Type element) {
  return RankedTensorType::get({layout.shape().row, layout.shape().col}, element,
                               tile::LayoutAttr::get(element.getContext(), layout));
}

/// `type` with its layout changed; or if it has none, with the shape `plain`.
template <typename Change> RankedTensorType reshaped(Type type, tile::Coord plain, Change change) {
  if (const tile::LayoutAttr encoding = tile::encodingOf(type))
    return laidOut(std::invoke(change, encoding.getLayout()), tile::elementOf(type));
  return RankedTensorType::get({plain.row, plain.col}, tile::elementOf(type));
}

RankedTensorType transposedType(Type type) {
  return reshaped(type, tile::shapeOf(type).transposed(), &tile::Layout::transposed);
}

tile::Coord shapeOf(const Factor &factor) {
  const tile::Coord shape = tile::shapeOf(factor.matrix.type());
  return factor.transposed ? shape.transposed() : shape;
}

Type withElement(Type shape, Type element) { return cast<RankedTensorType>(shape).clone(element); }

} // namespace

KernelBuilder::KernelBuilder(ModuleOp variant, StringRef name, const Target &target, int threads,
                             const Formula &grid)
    : Emitter(variant.getContext()), target(target) {
  setInsertionPointToEnd(variant.getBody());
  function = make<func::FuncOp>(name, getFunctionType({}, {}));
  function->setAttr(tile::launch::grid, getStringAttr(grid));
  setThreads(threads);
  setInsertionPointToStart(function.addEntryBlock());
  setInsertionPoint(make<func::ReturnOp>());
}

void KernelBuilder::setThreads(int threads) {
  roleThreads = threads;
  function->setAttr(tile::launch::threads, getI32IntegerAttr(threads));
}

Val KernelBuilder::addArgument(Type type, StringRef key, Attribute description) {
  Value &argument = arguments[{description, type}];
  if (!argument) {
    const unsigned index = function.getNumArguments();
    (void)function.insertArgument(index, type, getDictionaryAttr(getNamedAttr(key, description)),
                                  loc);
    argument = function.getArgument(index);
  }
  return wrap(argument);
}

void KernelBuilder::setResidents(int blocks) {
  function->setAttr(tile::launch::residents, getI32IntegerAttr(blocks));
}

Val KernelBuilder::argument(const Formula &formula, Type type) {
  if (int64_t literal = 0; type.isInteger() && !StringRef(formula).getAsInteger(10, literal))
    return constant(type, literal);
  return addArgument(type, tile::launch::value, getStringAttr(formula));
}

Val KernelBuilder::tensorMap(const TensorMap &map) {
  auto list = [&](const std::vector<Formula> &formulas) {
    return getStrArrayAttr(SmallVector<StringRef>(formulas.begin(), formulas.end()));
  };
  return addArgument(getType<tile::TensorMapType>(), tile::launch::map,
                     getDictionaryAttr({{"dtype", getStringAttr(nameOf(map.dtype))},
                                        {"address", getStringAttr(map.address)},
                                        {"sizes", list(map.sizes)},
                                        {"strides", list(map.byteStrides)},
                                        {"box", list(map.box)}}));
}

Val KernelBuilder::readIf(const Val &condition, const Val &address, const Val &fallback) {
  Var result = fallback;
  when(condition, [&] { result = read(address, fallback.type()); });
  return result;
}

RankedTensorType KernelBuilder::tileType(int rows, int cols, int groupsAcross) const {
  const Type element = Float32Type::get(context);
  const auto accumulator = swapsOperands ? target.swappedAccumulator : target.accumulator;
  if (!accumulator)
    return RankedTensorType::get({rows, cols}, element);
  const int width = cols / groupsAcross;
  const tile::Layout layout = accumulator(rows, width).beside(groupsAcross, width);
  return RankedTensorType::get({rows, cols}, element, tile::LayoutAttr::get(context, layout));
}

RankedTensorType KernelBuilder::tileType(const tile::Layout &layout) const {
  return laidOut(layout, Float32Type::get(context));
}

RankedTensorType KernelBuilder::perRow(Type tile) const {
  return reshaped(tile, {tile::shapeOf(tile).row, 1}, &tile::Layout::perRow);
}

RankedTensorType KernelBuilder::perThread(Type tile, tile::Along along) const {
  if (along == tile::Along::Cols)
    return transposedType(perThread(transposedType(tile)));
  return reshaped(tile, {tile::shapeOf(tile).row, 1}, &tile::Layout::perThread);
}

RankedTensorType KernelBuilder::perCol(Type tile) const {
  return transposedType(perRow(transposedType(tile)));
}

RankedTensorType KernelBuilder::perDiagonal(Type tile) const {
  const int diagonals = tile::shapeOf(tile).row + tile::shapeOf(tile).col - 1;
  const int padded = static_cast<int>(llvm::alignTo(diagonals, target.groupRows));
  return reshaped(tile, {padded, 1}, [&](const tile::Layout &layout) {
    const int threads = layout.threadCount();
    return tile::Layout{.threads = {{threads, tile::Axis::Row, 1}},
                        .values = {{(diagonals - 1) / threads + 1, tile::Axis::Row, threads}}};
  });
}

Vals KernelBuilder::map(Type shape, ArrayRef<Val> inputs, MapBody body) {
  SmallVector<Type> takes(2, getI32Type());
  for (const Val &input : inputs)
    takes.push_back(tile::elementOf(input.type()));
  auto draft = make<tile::MapOp>(TypeRange{}, ValueRange{});
  SmallVector<Type> types;
  inBlock(draft.getBody(), takes, [&](const Vals &args) {
    const Vals results = body(args[0], args[1], Vals(llvm::drop_begin(args, 2)));
    make<tile::YieldOp>(valuesOf(results));
    for (const Val &result : results)
      types.push_back(withElement(shape, result.type()));
  });
  auto op = make<tile::MapOp>(types, valuesOf(inputs));
  op.getBody().takeBody(draft.getBody());
  draft.erase();
  return wrapAll(op.getResults());
}

Val KernelBuilder::map(ArrayRef<Val> inputs, function_ref<Val(const Vals &)> body) {
  return map(inputs[0].type(), inputs, [&](Val, Val, const Vals &x) { return Vals{body(x)}; })[0];
}

Val KernelBuilder::fill(Type shape, double value) {
  return map(shape, {}, [&](Val, Val, const Vals &) { return Vals{f32(value)}; })[0];
}

Val KernelBuilder::reduce(tile::Reduction kind, const Val &input, Type result, tile::Along along) {
  return wrap(make<tile::ReduceOp>(result, kind, input, along));
}

Val KernelBuilder::reduce(tile::Reduction kind, const Val &input, tile::Along along) {
  const Type type = input.type();
  if (along == tile::Along::Diagonals)
    return reduce(kind, input, perDiagonal(type), along);
  return reduce(kind, input, along == tile::Along::Rows ? perRow(type) : perCol(type), along);
}

Val KernelBuilder::convert(const Val &input, Type element) {
  if (tile::elementOf(input.type()) == element)
    return input;
  return wrap(make<tile::ConvertOp>(withElement(input.type(), element), input));
}

Val KernelBuilder::transpose(const Val &input) {
  return wrap(make<tile::TransposeOp>(transposedType(input.type()), input));
}

Val KernelBuilder::reinterpret(const Val &input, const tile::Layout &layout, int first) {
  return wrap(
      make<tile::ReinterpretOp>(laidOut(layout, tile::elementOf(input.type())), input, first));
}

Val KernelBuilder::convertLayout(const Val &input, Type like) {
  const Type type = withElement(like, tile::elementOf(input.type()));
  return type == input.type() ? input : wrap(make<tile::ConvertLayoutOp>(type, input));
}

int KernelBuilder::groupsAcross(int rows) const {
  if (!target.accumulator || swapsOperands)
    return 1;
  return std::max(1, roleThreads / target.groupThreads * target.groupRows / rows);
}

Val KernelBuilder::matmul(const Factor &lhs, const Factor &rhs, const Val &acc) {
  const auto [rows, depth] = shapeOf(lhs);
  const int across = groupsAcross(rows);
  const Type result = acc.exists() ? acc.type() : tileType(rows, shapeOf(rhs).col, across);
  Factor left = lhs;
  if (!isa<tile::BufferType>(lhs.matrix.type())) { // Each group that shares a row needs all of it.
    const Type operand = reshaped(tileType(rows, depth), {rows, depth},
                                  [&](const tile::Layout &one) { return one.beside(across, 0); });
    left = convertLayout(lhs.transposed ? transpose(lhs.matrix) : lhs.matrix, operand);
  }
  return wrap(
      make<tile::MatmulOp>(result, left.matrix, rhs.matrix, acc, rhs.transposed, left.transposed));
}

Val KernelBuilder::wait(const Val &product, int pending) {
  if (!target.asyncMatmul)
    return product;
  return wrap(make<tile::WaitOp>(product.type(), product, pending));
}

Val KernelBuilder::load(const Val &buffer, Type like) {
  const tile::Coord shape = tile::shapeOf(buffer.type());
  if (!like)
    like = tileType(shape.row, shape.col);
  return wrap(make<tile::LoadOp>(withElement(like, tile::elementOf(buffer.type())), buffer));
}

Val KernelBuilder::loadTransposed(const Val &buffer, Type like) {
  return transpose(load(buffer, transposedType(like)));
}

void KernelBuilder::fillStore(tile::StoreOp op, int indices,
                              function_ref<Access(const Vals &)> where) {
  SmallVector<Type> takes(indices, getI32Type());
  if (op.getPlaces())
    takes.push_back(getI64Type());
  inBlock(op.getBody(), takes, [&](const Vals &at) {
    const Access access = where(at);
    make<tile::YieldOp>(valuesOf({access.address, access.valid}));
  });
}

void KernelBuilder::store(const Val &input, Type element, int cols, function_ref<Access(Val)> row) {
  fillStore(make<tile::StoreOp>(input, Value(), element, cols), 1,
            [&](const Vals &at) { return row(at[0]); });
}

void KernelBuilder::add(const Val &input, int cols, function_ref<Access(Val)> row) {
  fillStore(make<tile::StoreOp>(input, Value(), getF32Type(), cols, /*add=*/true), 1,
            [&](const Vals &at) { return row(at[0]); });
}

tile::StoreOp KernelBuilder::scatter(const Val &input, function_ref<Access(Val, Val)> element,
                                     bool add) {
  const int cols = tile::shapeOf(input.type()).col;
  auto op = make<tile::StoreOp>(input, Value(), getF32Type(), cols, add);
  fillStore(op, 2, [&](const Vals &at) { return element(at[0], at[1]); });
  return op;
}

void KernelBuilder::scatterAdd(const Val &input, const Val &places, Type sums,
                               function_ref<Access(const Vals &)> element) {
  fillStore(make<tile::StoreOp>(input, places, sums, tile::shapeOf(input.type()).col, /*add=*/true),
            2, element);
}

void KernelBuilder::inOrder(const Val &counter, const Val &place, Body body) {
  auto entered = make<tile::EnterOp>(counter, place);
  body();
  make<tile::LeaveOp>(entered.getCounter(), entered.getPlace());
}

Val KernelBuilder::alloc(int stages, int rows, int cols, Type element) {
  return wrap(make<tile::AllocOp>(getType<tile::BufferType>(rows, cols, element), stages));
}

tile::GatherOp KernelBuilder::gather(const Val &buffer, Type element, int run,
                                     function_ref<Access(Val, Val)> source) {
  auto op = make<tile::GatherOp>(buffer, element, run);
  inBlock(op.getBody(), {getI32Type(), getI32Type()}, [&](const Vals &args) {
    const Access access = source(args[0], args[1]);
    SmallVector<Value> results = valuesOf({access.address, access.valid});
    for (const Val &third : {access.repeat, access.scale})
      if (third.exists())
        results.push_back(third);
    make<tile::YieldOp>(results);
  });
  return op;
}

void KernelBuilder::tabulate(const Val &buffer, function_ref<Val(const Val &)> entry) {
  inBlock(make<tile::TabulateOp>(buffer).getBody(), getI32Type(),
          [&](const Vals &index) { make<tile::YieldOp>(valuesOf({entry(index[0])})); });
}

void KernelBuilder::roles(ArrayRef<Role> roles) {
  auto op = make<tile::RolesOp>(
      llvm::map_to_vector(roles, [](const Role &role) { return role.threads; }),
      llvm::map_to_vector(roles, [](const Role &role) { return role.registers; }), roles.size());
  for (auto [region, role] : llvm::zip_equal(op.getRoles(), roles))
    inBlock(region, {}, [&](const Vals &) {
      roleThreads = role.threads;
      role.body();
      make<tile::YieldOp>(ValueRange{});
    });
}

} // namespace lanewise
