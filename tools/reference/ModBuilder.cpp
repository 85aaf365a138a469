#include "tools/reference/ModBuilder.h"

#include "runtime/Error.h"

#include <cmath>

namespace lanewise::reference {
namespace {

using Id = ModBuilder::Id;
using Kind = Node::Kind;
using Type = Node::Type;
using Int = int64_t;
using Bits = uint64_t; ///< Wraps.

template <class T> using Table = std::map<std::string_view, T (*)(T, T)>;

Int floorDivide(Int x, Int y) {
  if (y == 0 || y == -1)
    return Int(Bits(x) * Bits(y));
  return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

Int integerPower(Int base, Int exponent) {
  Bits result = 1;
  for (Bits square = base; exponent > 0; exponent >>= 1, square *= square)
    result *= (exponent & 1) != 0 ? square : 1;
  return Int(result);
}

double softplus(double x, double) { return x <= 20 ? std::log1p(std::exp(x)) : x; }

/// An operation of one operand ignores its second.
const Table<Int> integerOps = {
    {"+", [](Int x, Int y) { return Int(Bits(x) + Bits(y)); }},
    {"-", [](Int x, Int y) { return Int(Bits(x) - Bits(y)); }},
    {"*", [](Int x, Int y) { return Int(Bits(x) * Bits(y)); }},
    {"//", floorDivide},
    {"%", [](Int x, Int y) { return y == 0 ? 0 : Int(Bits(x) - Bits(floorDivide(x, y)) * y); }},
    {"**", integerPower},
    {"&", [](Int x, Int y) { return x & y; }},
    {"|", [](Int x, Int y) { return x | y; }},
    {"^", [](Int x, Int y) { return x ^ y; }},
    {"<<", [](Int x, Int y) { return y >= 64 ? 0 : Int(Bits(x) << std::max<Int>(y, 0)); }},
    {">>", [](Int x, Int y) { return x >> std::min<Int>(std::max<Int>(y, 0), 63); }},
    {"min", [](Int x, Int y) { return x < y ? x : y; }},
    {"max", [](Int x, Int y) { return x < y ? y : x; }},
    {"abs", [](Int x, Int) { return x < 0 ? Int(-Bits(x)) : x; }},
    {"negate", [](Int x, Int) { return Int(-Bits(x)); }},
    {"floor", [](Int x, Int) { return x; }},
    {"ceil", [](Int x, Int) { return x; }}};

const Table<double> realOps = {{"+", [](double x, double y) { return x + y; }},
                               {"-", [](double x, double y) { return x - y; }},
                               {"*", [](double x, double y) { return x * y; }},
                               {"/", [](double x, double y) { return x / y; }},
                               {"**", [](double x, double y) { return std::pow(x, y); }},
                               {"fmod", [](double x, double y) { return std::fmod(x, y); }},
                               {"float", [](double x, double) { return double(float(x)); }},
                               {"double", [](double x, double) { return x; }},
                               {"min", [](double x, double y) { return std::fmin(x, y); }},
                               {"max", [](double x, double y) { return std::fmax(x, y); }},
                               {"abs", [](double x, double) { return std::abs(x); }},
                               {"negate", [](double x, double) { return -x; }},
                               {"floor", [](double x, double) { return std::floor(x); }},
                               {"ceil", [](double x, double) { return std::ceil(x); }},
                               {"exp", [](double x, double) { return std::exp(x); }},
                               {"exp2", [](double x, double) { return std::exp2(x); }},
                               {"log", [](double x, double) { return std::log(x); }},
                               {"log2", [](double x, double) { return std::log2(x); }},
                               {"tanh", [](double x, double) { return std::tanh(x); }},
                               {"sigmoid", [](double x, double) { return 1 / (1 + std::exp(-x)); }},
                               {"silu", [](double x, double) { return x / (1 + std::exp(-x)); }},
                               {"softplus", softplus},
                               {"sqrt", [](double x, double) { return std::sqrt(x); }},
                               {"rsqrt", [](double x, double) { return 1 / std::sqrt(x); }},
                               {"sin", [](double x, double) { return std::sin(x); }},
                               {"cos", [](double x, double) { return std::cos(x); }}};

template <class T>
const Table<T> comparisons = {
    {"<", [](T x, T y) { return T(x < y); }},   {"<=", [](T x, T y) { return T(x <= y); }},
    {">", [](T x, T y) { return T(x > y); }},   {">=", [](T x, T y) { return T(x >= y); }},
    {"==", [](T x, T y) { return T(x == y); }}, {"!=", [](T x, T y) { return T(x != y); }}};

bool isStep(const Node &node) {
  return node.kind == Kind::RealTest || node.kind == Kind::ToInteger ||
         node.realOp == realOps.at("floor") || node.realOp == realOps.at("ceil") ||
         node.realOp == realOps.at("fmod");
}

} // namespace

Id ModBuilder::add(Node node) {
  nodes.push_back(std::move(node));
  return nodes.size() - 1;
}

Id ModBuilder::constant(const Number &value) {
  if (const Int *integer = std::get_if<Int>(&value))
    return add({.integer = *integer});
  Id id = add({.type = Type::Real, .real = float(std::get<double>(value))});
  digits[id] = std::get<double>(value);
  return id;
}

Id ModBuilder::literal(const Number &value) {
  Id id = constant(value);
  if (typeOf(id) == Type::Integer)
    integerLiterals[id] = nodes[id].integer;
  else
    realLiterals.insert(id);
  return id;
}

Id ModBuilder::boolean(bool value) { return add({.type = Type::Bool, .integer = value ? 1 : 0}); }

Id ModBuilder::name(const std::string &name) {
  if (auto scalar = spec.scalars.find(name); scalar != spec.scalars.end())
    return constant(scalar->second);
  bool real = spec.op->mods->ownerOf(name) != nullptr;
  return add({Kind::Name, real ? Type::Real : Type::Integer, {}, name});
}

Id ModBuilder::load(const std::string &tensor, std::vector<Id> indices) {
  DType dtype = spec.aux.at(tensor).dtype;
  Type whole = dtype == DType::Bool ? Type::Bool : Type::Integer;
  return add({.kind = Kind::Load,
              .type = isFloat(dtype) ? Type::Real : whole,
              .operands = std::move(indices),
              .name = tensor,
              .wide = dtype == DType::F64});
}

Id ModBuilder::toReal(Id value, bool wide) {
  if (typeOf(value) != Type::Real)
    return add({.kind = Kind::ToReal, .type = Type::Real, .operands = {value}, .wide = wide});
  if (nodes[value].wide == wide)
    return value;
  if (digits.contains(value))
    return add({.type = Type::Real, .real = digits.at(value), .wide = true});
  return add({.kind = Kind::RealOp,
              .type = Type::Real,
              .operands = {value},
              .realOp = realOps.at(wide ? "double" : "float"),
              .rounding = roundingOf(wide ? "double" : "float"),
              .slopes = slopesOf("float"),
              .wide = wide});
}

Id ModBuilder::toInteger(Id value) {
  if (typeOf(value) == Type::Real)
    return add({Kind::ToInteger, Type::Integer, {value}});
  return binary("+", value, constant(Int(0)));
}

Id ModBuilder::select(Id condition, Id then, Id otherwise) {
  Type type = std::max(typeOf(then), typeOf(otherwise));
  if (bool wide = isWide(then, otherwise); type == Type::Real)
    return add({.kind = Kind::Select,
                .type = type,
                .operands = {condition, toReal(then, wide), toReal(otherwise, wide)},
                .wide = wide});
  return add({Kind::Select, type, {condition, then, otherwise}});
}

Id ModBuilder::unary(std::string_view op, Id operand) {
  if (op == "not" || op == "~")
    return binary("^", operand, typeOf(operand) == Type::Bool ? boolean(true) : constant(Int(-1)));
  if (auto found = integerLiterals.find(operand); found != integerLiterals.end())
    return literal(op == "-" ? Int(-Bits(found->second)) : found->second);
  if (op == "-" && realLiterals.contains(operand))
    return literal(-digits.at(operand));
  if (op == "-")
    return binary("negate", operand, operand);
  return typeOf(operand) == Type::Real ? operand : toInteger(operand);
}

Id ModBuilder::binary(std::string_view op, Id lhs, Id rhs) {
  // As selections, so that a load on the side that does not decide is not held against the mod.
  if (op == "and")
    return select(lhs, rhs, boolean(false));
  if (op == "or")
    return select(lhs, boolean(true), rhs);
  if (op == "**")
    return power(lhs, rhs);
  if (comparisons<Int>.contains(op))
    return compare(op, lhs, rhs);
  Type type = std::max(typeOf(lhs), typeOf(rhs));
  if (type == Type::Real || !integerOps.contains(op))
    return realOp(op, lhs, rhs);
  bool keepsBool = op == "&" || op == "|" || op == "^" || op == "min" || op == "max";
  return add({.kind = Kind::IntegerOp,
              .type = keepsBool ? type : Type::Integer,
              .operands = {lhs, rhs},
              .integerOp = integerOps.at(op)});
}

Id ModBuilder::compare(std::string_view op, Id lhs, Id rhs) {
  if (bool wide = isWide(lhs, rhs); std::max(typeOf(lhs), typeOf(rhs)) == Type::Real)
    return add({.kind = Kind::RealTest,
                .type = Type::Bool,
                .operands = {toReal(lhs, wide), toReal(rhs, wide)},
                .realOp = comparisons<double>.at(op)});
  return add({.kind = Kind::IntegerOp,
              .type = Type::Bool,
              .operands = {lhs, rhs},
              .integerOp = comparisons<Int>.at(op)});
}

Id ModBuilder::realOp(std::string_view op, Id lhs, Id rhs) {
  if (op == "//")
    return call("floor", {realOp("/", lhs, rhs)});
  if (op == "%")
    return realOp("-", lhs, realOp("*", realOp("//", lhs, rhs), rhs));
  if (!realOps.contains(op))
    throw Error(Error::Kind::Internal, "the reference has no '" + std::string(op) + "' of floats");
  bool wide = isWide(lhs, rhs);
  Id first = toReal(lhs, wide);
  return add({.kind = Kind::RealOp,
              .type = Type::Real,
              .operands = {first, lhs == rhs ? first : toReal(rhs, wide)},
              .realOp = realOps.at(op),
              .rounding = roundingOf(wide ? "double" : op),
              .slopes = slopesOf(op),
              .wide = wide});
}

Id ModBuilder::power(Id base, Id exponent) {
  auto found = integerLiterals.find(exponent);
  if (typeOf(base) == Type::Real || found == integerLiterals.end() || found->second < 0)
    return realOp("**", base, exponent);
  return add({.kind = Kind::IntegerOp, .operands = {base, exponent}, .integerOp = integerPower});
}

Id ModBuilder::limit(std::string_view op, Id value, Id bound) {
  Id id = binary(op, value, bound);
  nodes[id].slopes = slopesOf(op == "min" ? "at most" : "at least");
  return id;
}

Id ModBuilder::call(std::string_view function, const std::vector<Id> &arguments) {
  Id first = arguments.at(0);
  if (function == "where")
    return select(first, arguments.at(1), arguments.at(2));
  if (function == "clamp")
    return limit("min", limit("max", first, arguments.at(1)), arguments.at(2));
  if (function == "int")
    return toInteger(first);
  if (function == "float" && digits.contains(first))
    return add({.type = Type::Real, .real = nodes[first].real});
  if (function == "float" || function == "double")
    return toReal(first, function == "double");
  if (arguments.size() == 1)
    return binary(function, first, first);
  for (size_t i = 1; i < arguments.size(); ++i)
    first = binary(function, first, arguments[i]);
  return first;
}

Mod ModBuilder::finish(Id result) {
  for (Id id = nodes.size(); id-- > 0;)
    if (nodes[id].float32 || isStep(nodes[id]))
      for (Id operand : nodes[id].operands)
        nodes[operand].float32 = true;
  return {std::move(nodes), result};
}

} // namespace lanewise::reference
