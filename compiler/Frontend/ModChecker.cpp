#include "compiler/Frontend/ModChecker.h"

#include "dialects/Lw/Limits.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <utility>

namespace lanewise::frontend {
namespace {

using enum ModType;

constexpr int64_t maxMultipliedFloatExponent = 16;

std::string describe(ModType type) {
  if (type == Bool)
    return "a boolean";
  return type == Int ? "an integer" : "a float";
}

std::string count(size_t number, const std::string &one, const std::string &many) {
  return std::to_string(number) + " " + (number == 1 ? one : many);
}

ModType typeOfElement(DType dtype) {
  if (dtype == DType::Bool)
    return Bool;
  if (dtype == DType::F64)
    return Double;
  return isFloat(dtype) ? Float : Int;
}

ModType typeOfNumber(const Number &number) {
  return std::holds_alternative<double>(number) ? Float : Int;
}

} // namespace

Term ModChecker::add(ModNode node) {
  if (mod.nodes.size() == maxModNodes)
    mod.source.fail(node.span, "the mod has more than " + std::to_string(maxModNodes) +
                                   " operations and operands");
  if (node.operandType != Double)
    for (const NodeId operand : node.operands)
      requireFloat32(operand);
  const Term term{static_cast<NodeId>(mod.nodes.size()), node.span};
  mod.nodes.push_back(std::move(node));
  return term;
}

Term ModChecker::apply(ModOp op, ModType type, const std::vector<Term> &operands, Span span) {
  ModNode node{.op = op, .type = type, .operandType = type, .span = span};
  for (const Term &operand : operands)
    node.operands.push_back(operand.node);
  return add(std::move(node));
}

bool ModChecker::isConstantInt(Term term) const {
  return mod.nodes[term.node].op == ModOp::Constant && typeOf(term) == Int;
}

void ModChecker::requireBool(Term term, const std::string &role) const {
  if (typeOf(term) != Bool)
    mod.source.fail(term.span, role + " must be a boolean, but this is " + describe(typeOf(term)));
}

void ModChecker::requireFloat32(NodeId id) const {
  const ModNode &node = mod.nodes[id];
  const auto *literal = std::get_if<double>(&node.value);
  if (literal && std::isfinite(*literal) && std::isinf(static_cast<float>(*literal)))
    mod.source.fail(node.span, "this number does not fit float32; infinity is 'inf'");
}

void ModChecker::refuseFloat(Term term, std::string_view symbol) const {
  if (typeOf(term) >= Float)
    mod.source.fail(term.span, quote(symbol) + " takes integers or booleans, but this is a float");
}

std::vector<std::string_view> ModChecker::valueNames() const {
  std::vector<std::string_view> names = {"True", "False"};
  for (const auto &binding : bindings)
    names.push_back(binding.first);
  for (const auto &scalar : spec.scalars)
    names.emplace_back(scalar.first);
  for (const std::string_view builtIn : spec.op->mods->names)
    if (!spec.op->mods->ownerOf(builtIn) || lw::isAmong(builtIn, form.floats))
      names.push_back(builtIn);
  return names;
}

Term ModChecker::literal(const Token &token) {
  if (token.kind == Token::Kind::Literal)
    return add({.type = typeOfNumber(token.value), .span = token.span, .value = token.value});
  return add({.type = Bool, .span = token.span, .value = int64_t{token.text == "True" ? 1 : 0}});
}

Term ModChecker::name(const Token &token) {
  const std::string text(token.text);
  const Span span = token.span;
  if (const auto binding = bindings.find(text); binding != bindings.end())
    return {binding->second, span};
  if (const auto scalar = spec.scalars.find(text); scalar != spec.scalars.end())
    return add(
        {.op = ModOp::Scalar, .type = typeOfNumber(scalar->second), .span = span, .name = text});
  if (text == "inf")
    return add({.type = Float, .span = span, .value = std::numeric_limits<double>::infinity()});
  const lw::ModForm *owner = spec.op->mods->ownerOf(text);
  if (owner && owner->key != form.key)
    mod.source.fail(span, std::string(form.title) + " cannot read " + quote(text) + "; only " +
                              std::string(owner->title) + " can");
  if (lw::isAmong(text, spec.op->mods->names))
    return add({.op = ModOp::Name, .type = owner ? Float : Int, .span = span, .name = text});
  if (spec.aux.contains(text))
    mod.source.fail(span, "tensor " + quote(text) + " must be indexed");
  if (lw::isAmong(text, lw::modFunctions))
    mod.source.fail(span, "function " + quote(text) + " must be called");
  mod.source.fail(span, "unknown name " + quote(text) + didYouMean(text, valueNames()));
}

Term ModChecker::load(const Token &tensor, const std::vector<Term> &indices, Span span) {
  const std::string text(tensor.text);
  const auto aux = spec.aux.find(text);
  if (aux == spec.aux.end()) {
    if (lw::isAmong(text, valueNames()))
      mod.source.fail(tensor.span, quote(text) + " is not a tensor, so it cannot be indexed");
    std::vector<std::string_view> tensors;
    tensors.reserve(spec.aux.size());
    for (const auto &declared : spec.aux)
      tensors.emplace_back(declared.first);
    const std::string hint = didYouMean(text, tensors);
    mod.source.fail(tensor.span, "unknown tensor " + quote(text) +
                                     (hint.empty() ? "; declare it in 'aux'" : hint));
  }
  const size_t rank = aux->second.shape.size();
  if (indices.size() != rank)
    mod.source.fail(span, "tensor " + quote(text) + " has rank " + std::to_string(rank) +
                              ", but is given " + count(indices.size(), "index", "indices"));
  ModNode node{
      .op = ModOp::Load, .type = typeOfElement(aux->second.dtype), .span = span, .name = text};
  for (const Term &index : indices) {
    if (typeOf(index) >= Float)
      mod.source.fail(index.span,
                      "an index must be an integer, but this is a float; use '//' or 'int'");
    node.operands.push_back(index.node);
  }
  return add(std::move(node));
}

Term ModChecker::extremum(ModOp op, Term left, Term right, Span span) {
  const ModType type = std::max(typeOf(left), typeOf(right));
  if (type == Bool)
    op = op == ModOp::Min ? ModOp::And : ModOp::Or;
  return apply(op, type, {left, right}, span);
}

Term ModChecker::callOnOne(std::string_view function, Term argument, Span span) {
  if (function == "abs")
    return apply(ModOp::Abs, std::max(typeOf(argument), Int), {argument}, span);
  const bool rounds = function == "floor" || function == "ceil";
  ModType type = std::max(typeOf(argument), Float);
  if (function == "float" || function == "double")
    type = function == "float" ? Float : Double;
  else if (function == "int" || (rounds && typeOf(argument) < Float))
    type = Int;
  const bool converts = type == Int || function == "float" || function == "double";
  const Term result = apply(converts ? ModOp::Convert : ModOp::Math, type, {argument}, span);
  mod.nodes[result.node].name = function;
  return result;
}

Term ModChecker::call(const Token &function, const std::vector<Term> &arguments, Span span) {
  const std::string_view text = function.text;
  if (!lw::isAmong(text, lw::modFunctions))
    mod.source.fail(function.span,
                    spec.aux.contains(std::string(text))
                        ? quote(text) + " is a tensor; index it with square brackets"
                        : "unknown function " + quote(text) + didYouMean(text, lw::modFunctions));
  const auto wrongCount = [&](const std::string &wanted) {
    mod.source.fail(span, quote(text) + " takes " + wanted + ", but is given " +
                              std::to_string(arguments.size()));
  };
  if (text == "min" || text == "max") {
    if (arguments.size() < 2)
      wrongCount("2 or more arguments");
    Term result = arguments[0];
    for (const Term &argument : std::span(arguments).subspan(1))
      result = extremum(text == "min" ? ModOp::Min : ModOp::Max, result, argument, span);
    return result;
  }
  size_t arity = text == "fmod" ? 2 : 1;
  if (text == "where" || text == "clamp")
    arity = 3;
  if (arguments.size() != arity)
    wrongCount(count(arity, "argument", "arguments"));
  if (text == "fmod")
    return apply(ModOp::Remainder, std::max({typeOf(arguments[0]), typeOf(arguments[1]), Float}),
                 arguments, span);
  if (text == "where")
    return select(arguments[0], arguments[1], arguments[2], span);
  if (text == "clamp") {
    const Term raised = extremum(ModOp::Max, arguments[0], arguments[1], span);
    const Term result = extremum(ModOp::Min, raised, arguments[2], span);
    mod.nodes[raised.node].name = mod.nodes[result.node].name = text;
    return result;
  }
  return callOnOne(text, arguments[0], span);
}

Term ModChecker::unary(const Token &symbol, Term operand) {
  const Span span{symbol.span.begin, operand.span.end};
  const ModType type = typeOf(operand);
  if (symbol.text == "not")
    requireBool(operand, "the operand of 'not'");
  if (symbol.text == "not" || symbol.text == "~") {
    refuseFloat(operand, symbol.text);
    return apply(ModOp::Invert, type, {operand}, span);
  }
  if (symbol.text == "+")
    return type == Bool ? apply(ModOp::Convert, Int, {operand}, span) : Term{operand.node, span};
  if (mod.nodes[operand.node].op != ModOp::Constant || type == Bool)
    return apply(ModOp::Negate, std::max(type, Int), {operand}, span);
  // No literal is the least int64, so this cannot overflow.
  const Number negated =
      std::visit([](auto value) { return Number(-value); }, mod.nodes[operand.node].value);
  return add({.type = type, .span = span, .value = negated});
}

Term ModChecker::power(Term base, Term exponent, Span span) {
  if (isConstantInt(exponent)) {
    const int64_t times = std::get<int64_t>(mod.nodes[exponent.node].value);
    const ModType type = std::max(typeOf(base), times < 0 ? Float : Int);
    if (type == Int || std::abs(times) <= maxMultipliedFloatExponent) {
      const Term result = apply(ModOp::PowerByConstant, type, {base}, span);
      mod.nodes[result.node].value = times;
      return result;
    }
  }
  return apply(ModOp::Power, std::max({typeOf(base), typeOf(exponent), Float}), {base, exponent},
               span);
}

Term ModChecker::binary(ModOp op, std::string_view symbol, Term left, Term right) {
  const Span span{left.span.begin, right.span.end};
  if (op == ModOp::Power)
    return power(left, right, span);
  const bool logical = op == ModOp::And || op == ModOp::Or || op == ModOp::Xor;
  for (const Term &operand : {left, right}) {
    if (symbol == "and" || symbol == "or")
      requireBool(operand, "an operand of " + quote(symbol));
    if (logical || op == ModOp::ShiftLeft || op == ModOp::ShiftRight)
      refuseFloat(operand, symbol);
  }
  const ModType promoted = std::max({typeOf(left), typeOf(right), logical ? Bool : Int});
  const Term result =
      apply(op, op == ModOp::Divide ? std::max(promoted, Float) : promoted, {left, right}, span);
  if (op >= ModOp::Less && op <= ModOp::NotEqual)
    mod.nodes[result.node].type = Bool;
  return result;
}

Term ModChecker::select(Term condition, Term chosen, Term otherwise, Span span) {
  requireBool(condition, "a condition");
  const ModType type = std::max(typeOf(chosen), typeOf(otherwise));
  return apply(ModOp::Select, type, {condition, chosen, otherwise}, span);
}

void ModChecker::bind(const Token &name, Term value) {
  if (spec.aux.contains(std::string(name.text)))
    mod.source.fail(name.span, "cannot bind " + quote(name.text) + ": it is a tensor");
  if (name.text == "inf")
    mod.source.fail(name.span, "cannot bind " + quote(name.text) + ": it is built in");
  bindings[name.text] = value.node;
}

Mod ModChecker::finish(Term result) {
  requireFloat32(result.node);
  const std::string role = std::string(form.title) + "'s value";
  if (form.isMask)
    requireBool(result, role);
  else if (typeOf(result) == Bool)
    mod.source.fail(result.span, role + " must be a number, but this is a boolean");
  mod.result = result.node;
  return std::move(mod);
}

} // namespace lanewise::frontend
