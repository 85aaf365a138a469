// No op made here can give poison or trap, whatever its inputs.
#include "compiler/Frontend/ImportMod.h"

#include "compiler/Frontend/Activations.h"
#include "dialects/Lw/Masks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>
#include <limits>
#include <map>

using namespace mlir;

namespace lanewise::frontend {
namespace {

using IntIs = arith::CmpIPredicate;
using FloatIs = arith::CmpFPredicate;

bool isReal(Value value) { return isa<FloatType>(value.getType()); }

/// Where each node starts, by offset, in one pass over the text.
std::map<size_t, Position> positionsIn(const Mod &mod) {
  std::map<size_t, Position> positions;
  for (const ModNode &node : mod.nodes)
    positions[node.span.begin] = {};
  size_t passed = 0;
  Position last;
  for (auto &[offset, position] : positions) {
    const Position step =
        SourceText{{}, mod.source.text.substr(passed)}.positionOf(offset - passed);
    last = {last.line + step.line - 1, step.column + (step.line > 1 ? 0 : last.column - 1)};
    position = last;
    passed = offset;
  }
  return positions;
}

class ModImporter {
public:
  ModImporter(OpBuilder &builder, const Mod &mod, const lw::ModForm &form,
              std::span<const std::string_view> integers)
      : builder(builder), mod(mod), form(form), integers(integers), loc(builder.getUnknownLoc()) {}

  Value run(StringRef file) {
    const std::map<size_t, Position> positions = positionsIn(mod);
    for (const ModNode &node : mod.nodes) {
      const Position position = positions.at(node.span.begin);
      loc = FileLineColLoc::get(builder.getContext(), file, position.line, position.column);
      SmallVector<Value> operands;
      for (const NodeId operand : node.operands) {
        const bool isCondition = node.op == ModOp::Select && operands.empty();
        operands.push_back(valueOf(operand, isCondition ? ModType::Bool : node.operandType));
      }
      values.push_back(node.op == ModOp::Constant ? Value() : build(node, operands));
    }
    return valueOf(mod.result, form.isMask ? ModType::Bool : ModType::Float);
  }

private:
  template <typename Op, typename... Args> Value make(Args... args) {
    return Op::create(builder, loc, args...);
  }

  template <typename IntOp, typename FloatOp> Value either(Value x, Value y) {
    return isReal(x) ? make<FloatOp>(x, y) : make<IntOp>(x, y);
  }

  Type typeOf(ModType type) {
    if (type == ModType::Double)
      return builder.getF64Type();
    if (type == ModType::Float)
      return builder.getF32Type();
    return builder.getIntegerType(type == ModType::Int ? 64 : 1);
  }

  Value integer(int64_t value) { return make<arith::ConstantOp>(builder.getI64IntegerAttr(value)); }
  Value real(float value) { return make<arith::ConstantOp>(builder.getF32FloatAttr(value)); }
  Value real(Type type, double value) {
    return make<arith::ConstantOp>(builder.getFloatAttr(type, value));
  }
  Value select(Value condition, Value x, Value y) { return make<arith::SelectOp>(condition, x, y); }

  Value constant(const Number &value, ModType type) {
    if (type == ModType::Double)
      return real(typeOf(type),
                  std::visit([](auto number) { return static_cast<double>(number); }, value));
    if (type == ModType::Float)
      return real(std::visit([](auto number) { return static_cast<float>(number); }, value));
    if (const auto *number = std::get_if<double>(&value))
      return truncate(real(static_cast<float>(*number)));
    if (type == ModType::Int)
      return integer(std::get<int64_t>(value));
    return make<arith::ConstantOp>(builder.getBoolAttr(std::get<int64_t>(value) != 0));
  }

  /// A constant is made where it is used, in the type that the use wants. So is a float scalar
  /// that is wanted as a double.
  Value valueOf(NodeId id, ModType type) {
    const ModNode &node = mod.nodes[id];
    if (node.op == ModOp::Constant)
      return constant(node.value, type);
    const Value value = values[id];
    if (node.type == type)
      return value;
    if (node.type >= ModType::Float && type == ModType::Int)
      return truncate(value);
    if (node.type == ModType::Double)
      return make<arith::TruncFOp>(typeOf(type), value);
    if (node.type == ModType::Float)
      return node.op == ModOp::Scalar ? make<lw::ScalarLoadOp>(typeOf(type), StringRef(node.name))
                                      : make<arith::ExtFOp>(typeOf(type), value);
    if (node.type == ModType::Int)
      return make<arith::SIToFPOp>(typeOf(type), value);
    if (type == ModType::Int)
      return make<arith::ExtUIOp>(typeOf(type), value);
    const Value one = real(typeOf(type), 1);
    return select(value, one, real(typeOf(type), 0));
  }

  /// `int(x)`. fptosi is poison outside int64, so it sees only a clamped value.
  Value truncate(Value x) {
    constexpr float limit = 0x1p63F;
    const Type type = x.getType();
    const double below = type.isF32() ? std::nextafter(limit, 0.0F) : std::nextafter(0x1p63, 0.0);
    Value inside = make<arith::MaxNumFOp>(x, real(type, -limit));
    inside = make<arith::MinNumFOp>(inside, real(type, below));
    Value result = make<arith::FPToSIOp>(typeOf(ModType::Int), inside);
    const Value tooLarge = make<arith::CmpFOp>(FloatIs::OGE, x, real(type, limit));
    result = select(tooLarge, integer(std::numeric_limits<int64_t>::max()), result);
    const Value isNan = make<arith::CmpFOp>(FloatIs::UNO, x, x);
    return select(isNan, integer(0), result);
  }

  Value builtIn(std::string_view name) {
    const auto argument = [&](size_t index) -> Value {
      return builder.getBlock()->getArgument(index);
    };
    if (name == "q_pos")
      return make<arith::AddIOp>(argument(lw::Q),
                                 make<arith::SubIOp>(argument(lw::KvLen), argument(lw::QLen)));
    const auto indexIn = [&](auto names) { return std::ranges::find(names, name) - names.begin(); };
    return argument(lw::isAmong(name, integers) ? indexIn(integers)
                                                : integers.size() + indexIn(form.floats));
  }

  Value load(const ModNode &node, ValueRange indices) {
    const NamedAttribute tensor("tensor", FlatSymbolRefAttr::get(builder.getContext(), node.name));
    return make<lw::AuxLoadOp>(TypeRange(typeOf(node.type)), indices, ArrayRef(tensor));
  }

  Value negate(Value x) {
    return isReal(x) ? make<arith::NegFOp>(x) : make<arith::SubIOp>(integer(0), x);
  }

  Value floorOfQuotient(Value x, Value y) { return make<math::FloorOp>(make<arith::DivFOp>(x, y)); }

  Value compare(IntIs ofInts, FloatIs ofFloats, Value x, Value y) {
    return isReal(x) ? make<arith::CmpFOp>(ofFloats, x, y) : make<arith::CmpIOp>(ofInts, x, y);
  }

  /// By repeated squaring.
  Value power(Value base, int64_t exponent, ModType type) {
    Value product;
    for (int64_t left = std::abs(exponent); left != 0; left /= 2) {
      if (left % 2 != 0)
        product = product ? either<arith::MulIOp, arith::MulFOp>(product, base) : base;
      if (left > 1)
        base = either<arith::MulIOp, arith::MulFOp>(base, base);
    }
    if (exponent == 0)
      return constant(int64_t{1}, type);
    return exponent < 0 ? make<arith::DivFOp>(real(typeOf(type), 1), product) : product;
  }

  /// arith's shifts are poison unless the count is from 0 to 63.
  template <typename Op> Value shift(Value x, Value count) {
    if (APInt known; matchPattern(count, m_ConstantInt(&known)) && known.ult(64))
      return make<Op>(x, count);
    const Value zero = integer(0);
    const Value most = integer(63);
    const Value shifted =
        make<Op>(x, make<arith::MinSIOp>(make<arith::MaxSIOp>(count, zero), most));
    if constexpr (std::is_same_v<Op, arith::ShLIOp>)
      return select(make<arith::CmpIOp>(IntIs::sgt, count, most), zero, shifted);
    return shifted;
  }

  /// Every function but the activations is the math dialect's op of the same name.
  Value function(const std::string &name, Value x) {
    if (const Value activation = buildActivation(builder, loc, name, x))
      return activation;
    return builder.create(loc, builder.getStringAttr("math." + name), x, x.getType())->getResult(0);
  }

  Value noteClamp(const ModNode &node, Value extremum) {
    if (node.name == "clamp" && isReal(extremum))
      extremum.getDefiningOp()->setAttr(lw::clampsAttr, builder.getUnitAttr());
    return extremum;
  }

  Value build(const ModNode &node, ArrayRef<Value> operands) {
    const Value x = operands.empty() ? Value() : operands.front();
    const Value y = operands.empty() ? Value() : operands.back();
    const bool onFloats = node.operandType >= ModType::Float;
    switch (node.op) {
    case ModOp::Constant:
      return constant(node.value, node.type);
    case ModOp::Name:
      return builtIn(node.name);
    case ModOp::Scalar:
      return make<lw::ScalarLoadOp>(typeOf(node.type), StringRef(node.name));
    case ModOp::Load:
      return load(node, operands);
    case ModOp::Convert:
      return x;
    case ModOp::Negate:
      return negate(x);
    case ModOp::Invert:
      return make<arith::XOrIOp>(x, constant(int64_t{-1}, node.type));
    case ModOp::And:
      return make<arith::AndIOp>(x, y);
    case ModOp::Or:
      return make<arith::OrIOp>(x, y);
    case ModOp::Xor:
      return make<arith::XOrIOp>(x, y);
    case ModOp::Add:
      return either<arith::AddIOp, arith::AddFOp>(x, y);
    case ModOp::Subtract:
      return either<arith::SubIOp, arith::SubFOp>(x, y);
    case ModOp::Multiply:
      return either<arith::MulIOp, arith::MulFOp>(x, y);
    case ModOp::Divide:
      return make<arith::DivFOp>(x, y);
    case ModOp::FloorDivide:
      return onFloats ? floorOfQuotient(x, y) : make<lw::FloorDivOp>(x, y);
    case ModOp::Modulo:
      return onFloats ? make<arith::SubFOp>(x, make<arith::MulFOp>(floorOfQuotient(x, y), y))
                      : make<lw::ModOp>(x, y);
    case ModOp::Remainder:
      return make<arith::RemFOp>(x, y);
    case ModOp::Power:
      return make<math::PowFOp>(x, y);
    case ModOp::PowerByConstant:
      return power(x, std::get<int64_t>(node.value), node.type);
    case ModOp::ShiftLeft:
      return shift<arith::ShLIOp>(x, y);
    case ModOp::ShiftRight:
      return shift<arith::ShRSIOp>(x, y);
    case ModOp::Less:
      return compare(IntIs::slt, FloatIs::OLT, x, y);
    case ModOp::LessEqual:
      return compare(IntIs::sle, FloatIs::OLE, x, y);
    case ModOp::Greater:
      return compare(IntIs::sgt, FloatIs::OGT, x, y);
    case ModOp::GreaterEqual:
      return compare(IntIs::sge, FloatIs::OGE, x, y);
    case ModOp::Equal:
      return compare(IntIs::eq, FloatIs::OEQ, x, y);
    case ModOp::NotEqual:
      return compare(IntIs::ne, FloatIs::UNE, x, y);
    case ModOp::Select:
      return select(x, operands[1], y);
    case ModOp::Min:
      return noteClamp(node, either<arith::MinSIOp, arith::MinNumFOp>(x, y));
    case ModOp::Max:
      return noteClamp(node, either<arith::MaxSIOp, arith::MaxNumFOp>(x, y));
    case ModOp::Abs:
      return onFloats ? make<math::AbsFOp>(x) : make<arith::MaxSIOp>(x, negate(x));
    case ModOp::Math:
      return function(node.name, x);
    }
    llvm_unreachable("every ModOp has a case");
  }

  OpBuilder &builder;
  const Mod &mod;
  const lw::ModForm &form;
  std::span<const std::string_view> integers;
  Location loc;
  std::vector<Value> values; ///< One a node; null for a constant.
};

} // namespace

void importRegion(Region &region, const lw::ModForm &form, ArrayRef<ModText> mods,
                  const Spec &spec) {
  if (mods.empty())
    return;
  OpBuilder builder(region.getContext());
  const Location loc = region.getLoc();
  const auto integers = spec.op->mods->integers();
  SmallVector<Type> types(integers.size(), builder.getI64Type());
  types.append(form.floats.size(), builder.getF32Type());
  builder.createBlock(&region, {}, types, SmallVector<Location>(types.size(), loc));
  Value result;
  for (const ModText &text : mods) {
    const Mod mod = parseMod(text.text, form, spec);
    const Value value = ModImporter(builder, mod, form, integers).run(text.file);
    result = result ? arith::AndIOp::create(builder, loc, result, value) : value;
  }
  lw::YieldOp::create(builder, loc, result);
}

} // namespace lanewise::frontend
