#include "templates/Kit/Ir/KernelBuilder.h"

#include "dialects/Tile/Launch.h"

using namespace mlir;

namespace lanewise {
namespace {

RankedTensorType reshaped(Type type, tile::Layout (tile::Layout::*change)() const) {
  auto source = cast<RankedTensorType>(type);
  const tile::LayoutAttr encoding = tile::encodingOf(type);
  if (!encoding)
    return RankedTensorType::get({source.getDimSize(0), 1}, source.getElementType());
  const tile::Layout layout = (encoding.getLayout().*change)();
  return RankedTensorType::get({layout.shape().row, layout.shape().col}, source.getElementType(),
                               tile::LayoutAttr::get(type.getContext(), layout));
}

Type withElement(Type shape, Type element) { return cast<RankedTensorType>(shape).clone(element); }

} // namespace

KernelBuilder::KernelBuilder(ModuleOp variant, StringRef name, const Target &target, int threads,
                             const Formula &grid)
    : Emitter(variant.getContext()), target(target) {
  setInsertionPointToEnd(variant.getBody());
  function = make<func::FuncOp>(name, getFunctionType({}, {}));
  function->setAttr(tile::launch::grid, getStringAttr(grid));
  function->setAttr(tile::launch::threads, getI32IntegerAttr(threads));
  setInsertionPointToStart(function.addEntryBlock());
  setInsertionPoint(make<func::ReturnOp>());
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
  tile::Layout layout = accumulator(rows, cols / groupsAcross);
  if (groupsAcross > 1)
    layout.threads.push_back({groupsAcross, tile::Axis::Col, cols / groupsAcross});
  return RankedTensorType::get({rows, cols}, element, tile::LayoutAttr::get(context, layout));
}

RankedTensorType KernelBuilder::perRow(Type tile) const {
  return reshaped(tile, &tile::Layout::perRow);
}

RankedTensorType KernelBuilder::perThread(Type tile) const {
  return reshaped(tile, &tile::Layout::perThread);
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

Val KernelBuilder::reduce(tile::Reduction kind, const Val &input, Type result) {
  return wrap(make<tile::ReduceOp>(result, kind, input));
}

Val KernelBuilder::convert(const Val &input, Type element) {
  if (tile::elementOf(input.type()) == element)
    return input;
  return wrap(make<tile::ConvertOp>(withElement(input.type(), element), input));
}

Val KernelBuilder::matmulTransposed(const Val &lhs, const Val &rhs) {
  const Type result = tileType(tile::shapeOf(lhs.type()).row, tile::shapeOf(rhs.type()).row);
  return wrap(make<tile::MatmulOp>(result, lhs, rhs, Value(), /*transposed=*/true));
}

Val KernelBuilder::matmul(const Val &lhs, const Val &rhs, const Val &acc) {
  return wrap(make<tile::MatmulOp>(acc.type(), lhs, rhs, acc, /*transposed=*/false));
}

Val KernelBuilder::wait(const Val &product, int pending) {
  if (!target.asyncMatmul)
    return product;
  return wrap(make<tile::WaitOp>(product.type(), product, pending));
}

Val KernelBuilder::load(const Val &buffer) {
  const tile::Coord shape = tile::shapeOf(buffer.type());
  return wrap(make<tile::LoadOp>(
      withElement(tileType(shape.row, shape.col), tile::elementOf(buffer.type())), buffer));
}

Val KernelBuilder::loadPerRow(const Val &buffer, Type tile) {
  return wrap(make<tile::LoadOp>(perRow(tile), buffer));
}

void KernelBuilder::store(const Val &input, Type element, int cols, function_ref<Access(Val)> row) {
  auto op = make<tile::StoreOp>(input, element, cols);
  inBlock(op.getBody(), getI32Type(), [&](const Vals &args) {
    const Access access = row(args[0]);
    make<tile::YieldOp>(valuesOf({access.address, access.valid}));
  });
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
    if (access.repeat.exists())
      results.push_back(access.repeat);
    make<tile::YieldOp>(results);
  });
  return op;
}

void KernelBuilder::roles(ArrayRef<Role> roles) {
  auto op = make<tile::RolesOp>(
      llvm::map_to_vector(roles, [](const Role &role) { return role.threads; }),
      llvm::map_to_vector(roles, [](const Role &role) { return role.registers; }), roles.size());
  for (auto [region, role] : llvm::zip_equal(op.getRoles(), roles))
    inBlock(region, {}, [&](const Vals &) {
      role.body();
      make<tile::YieldOp>(ValueRange{});
    });
}

} // namespace lanewise
