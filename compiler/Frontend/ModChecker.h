#pragma once

#include "compiler/Frontend/Mod.h"
#include "compiler/Frontend/ModLexer.h"

#include <map>
#include <string_view>
#include <vector>

namespace lanewise::frontend {

/// An expression's node, and where this use of it was written.
struct Term {
  NodeId node = 0;
  Span span;
};

/// Resolves names, gives types and enforces the limits, as the parser meets each construct. All
/// its functions throw Error.
class ModChecker {
public:
  ModChecker(const SourceText &source, const lw::ModForm &form, const Spec &spec)
      : mod{source}, form(form), spec(spec) {}

  Term literal(const Token &token);
  Term name(const Token &token);
  Term load(const Token &tensor, const std::vector<Term> &indices, Span span);
  Term call(const Token &function, const std::vector<Term> &arguments, Span span);
  Term unary(const Token &symbol, Term operand);
  Term binary(ModOp op, std::string_view symbol, Term left, Term right);
  Term select(Term condition, Term chosen, Term otherwise, Span span);
  void bind(const Token &name, Term value);
  Mod finish(Term result);

private:
  Term add(ModNode node);
  Term apply(ModOp op, ModType type, const std::vector<Term> &operands, Span span);
  Term power(Term base, Term exponent, Span span);
  Term extremum(ModOp op, Term left, Term right, Span span);
  Term callOnOne(std::string_view function, Term argument, Span span);
  [[nodiscard]] ModType typeOf(Term term) const { return mod.nodes[term.node].type; }
  [[nodiscard]] bool isConstantInt(Term term) const;
  void requireBool(Term term, const std::string &role) const;
  void requireFloat32(NodeId id) const;
  void refuseFloat(Term term, std::string_view symbol) const;
  [[nodiscard]] std::vector<std::string_view> valueNames() const;

  Mod mod;
  const lw::ModForm &form;
  const Spec &spec;
  std::map<std::string_view, NodeId> bindings;
};

} // namespace lanewise::frontend
