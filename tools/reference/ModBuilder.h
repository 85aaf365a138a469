#pragma once

#include "tools/reference/Mod.h"

#include <set>

namespace lanewise::reference {

/// The meaning of each operator and function: its result's type and its arithmetic.
class ModBuilder {
public:
  using Id = size_t;

  explicit ModBuilder(const Spec &spec) : spec(spec) {}

  Id literal(const Number &value);
  Id boolean(bool value);
  /// A built-in name or a declared scalar.
  Id name(const std::string &name);
  Id load(const std::string &tensor, std::vector<Id> indices);
  Id select(Id condition, Id then, Id otherwise);
  Id unary(std::string_view op, Id operand);
  Id binary(std::string_view op, Id lhs, Id rhs);
  Id call(std::string_view function, const std::vector<Id> &arguments);
  /// As a float, or with `wide` as a double.
  Id toReal(Id value, bool wide = false);

  Mod finish(Id result);

private:
  Id add(Node node);
  Id constant(const Number &value);
  Id toInteger(Id value);
  Id compare(std::string_view op, Id lhs, Id rhs);
  Id realOp(std::string_view op, Id lhs, Id rhs);
  Id power(Id base, Id exponent);
  /// One side of a clamp.
  Id limit(std::string_view op, Id value, Id bound);
  bool isWide(Id lhs, Id rhs) const { return nodes[lhs].wide || nodes[rhs].wide; }
  Node::Type typeOf(Id id) const { return nodes[id].type; }

  const Spec &spec;
  std::vector<Node> nodes;
  std::map<Id, int64_t> integerLiterals; ///< With their signs: `**` treats them apart.
  /// Float literals and scalars with all their digits, which they keep beside a double.
  std::map<Id, double> digits;
  std::set<Id> realLiterals;
};

} // namespace lanewise::reference
