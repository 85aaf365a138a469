#include "runtime/Launch/Program.h"

#include "runtime/Error.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <string_view>

namespace lanewise {
namespace {

using Op = Program::Op;

struct Operator {
  std::string_view text;
  int precedence;
  Op op;
  bool swapped = false;
};

/// An operator comes before any that is a prefix of it.
constexpr std::array<Operator, 13> operators = {{{"||", 1, Op::Or},
                                                 {"&&", 2, Op::And},
                                                 {"==", 3, Op::Equal},
                                                 {"!=", 3, Op::NotEqual},
                                                 {"<=", 4, Op::LessEqual},
                                                 {">=", 4, Op::LessEqual, true},
                                                 {"<", 4, Op::Less},
                                                 {">", 4, Op::Less, true},
                                                 {"+", 5, Op::Add},
                                                 {"-", 5, Op::Subtract},
                                                 {"*", 6, Op::Multiply},
                                                 {"/", 6, Op::Divide},
                                                 {"%", 6, Op::Remainder}}};

using Function = std::pair<std::string_view, Op>;
constexpr std::array<Function, 5> functions = {{{"min", Op::Min},
                                                {"max", Op::Max},
                                                {"ceildiv", Op::CeilDivide},
                                                {"fmul", Op::FloatMultiply},
                                                {"fdiv", Op::FloatDivide}}};

constexpr int maxDepth = 256;

bool isDigit(char c) { return c >= '0' && c <= '9'; }

/// A whole input, such as `q.size[2]`, is one name.
bool inName(char c) {
  return isDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         std::string_view("_.[]").find(c) != std::string_view::npos;
}

uint64_t bits(int64_t value) { return static_cast<uint64_t>(value); }

float real(int64_t value) { return std::bit_cast<float>(static_cast<uint32_t>(value)); }
int64_t word(float value) { return std::bit_cast<uint32_t>(value); }

int64_t quotient(int64_t a, int64_t b) {
  if (b == -1)
    return static_cast<int64_t>(0 - bits(a));
  return b == 0 ? 0 : a / b;
}

int64_t modulo(int64_t a, int64_t b) {
  // Alignment checks are most of a launch's divisions.
  if (a >= 0 && b > 0 && (b & (b - 1)) == 0)
    return a & (b - 1);
  return b == 0 || b == -1 ? 0 : a % b;
}

int64_t ceilQuotient(int64_t a, int64_t b) {
  return quotient(a, b) + (modulo(a, b) != 0 && (a < 0) == (b < 0) ? 1 : 0);
}

} // namespace

class Program::Parser {
public:
  Parser(Program &program, const Formula &formula)
      : program(program), formula(formula), rest(formula) {}

  Slot parse() {
    const Slot result = conditional(0);
    skipSpaces();
    if (!rest.empty() && rest.front() != '#')
      fail("expected an operator");
    return result;
  }

private:
  [[noreturn]] void fail(const std::string &cause) const {
    throw Error(Error::Kind::Internal, "formula '" + formula + "', column " +
                                           std::to_string(formula.size() - rest.size() + 1) + ": " +
                                           cause);
  }

  void skipSpaces() { rest.remove_prefix(std::min(rest.find_first_not_of(" \t\n"), rest.size())); }

  bool take(std::string_view text) {
    skipSpaces();
    if (!rest.starts_with(text))
      return false;
    rest.remove_prefix(text.size());
    return true;
  }

  void expect(const std::string &text) {
    if (!take(text))
      fail("expected '" + text + "'");
  }

  Slot constant(int64_t value) { return program.emit(Op::Constant, 0, 0, 0, value); }

  Slot conditional(int depth) {
    const Slot condition = binary(1, depth);
    if (!take("?"))
      return condition;
    const Slot yes = conditional(depth + 1);
    expect(":");
    return program.emit(Op::Select, condition, yes, conditional(depth + 1));
  }

  Slot binary(int precedence, int depth) {
    Slot left = unary(depth);
    for (;;) {
      const auto *found = std::ranges::find_if(operators, [&](const Operator &candidate) {
        return candidate.precedence >= precedence && take(candidate.text);
      });
      if (found == operators.end())
        return left;
      const Slot right = binary(found->precedence + 1, depth);
      left = found->swapped ? program.emit(found->op, right, left)
                            : program.emit(found->op, left, right);
    }
  }

  Slot unary(int depth) {
    if (depth > maxDepth)
      fail("nested too deeply");
    const bool negated = take("-");
    if (negated || take("!")) {
      const Slot zero = constant(0);
      return program.emit(negated ? Op::Subtract : Op::Equal, zero, unary(depth + 1));
    }
    if (take("(")) {
      const Slot inner = conditional(depth + 1);
      expect(")");
      return inner;
    }
    return !rest.empty() && isDigit(rest.front()) ? number() : named(depth);
  }

  /// Unsigned, so that the most negative integer can be written.
  Slot number() {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    if (error != std::errc())
      fail("the number is too large");
    rest.remove_prefix(end - rest.data());
    return constant(static_cast<int64_t>(value));
  }

  Slot named(int depth) {
    const std::string name(rest.begin(), std::ranges::find_if_not(rest, inName));
    if (name.empty())
      fail("expected a value");
    const auto input = program.inputs->find(name);
    const auto *function = std::ranges::find(functions, name, &Function::first);
    if (input == program.inputs->end() && function == functions.end())
      fail("unknown name '" + name + "'");
    rest.remove_prefix(name.size());
    if (input != program.inputs->end())
      return input->second;
    expect("(");
    const Slot left = conditional(depth + 1);
    expect(",");
    const Slot right = conditional(depth + 1);
    expect(")");
    return program.emit(function->second, left, right);
  }

  Program &program;
  const Formula &formula;
  std::string_view rest;
};

Slot Program::add(const Formula &formula) { return Parser(*this, formula).parse(); }

Slot Program::emit(Op op, Slot a, Slot b, Slot c, int64_t constant) {
  const size_t next = slotCount();
  if (next >= std::tuple_size_v<Slots>)
    throw badInput("the kernel has too many tensors and axes for a launch to check");
  const auto [found, added] = emitted.try_emplace({op, a, b, c, constant}, next);
  if (added)
    instructions.push_back({op, found->second, a, b, c, constant});
  return found->second;
}

Program Program::readersOf(std::span<const Slot> changed) const {
  std::vector<bool> varies(slotCount());
  for (const Slot slot : changed)
    varies[slot] = true;
  Program part(*inputs);
  for (const Instruction &each : instructions)
    if (varies[each.a] || varies[each.b] || varies[each.c]) {
      varies[each.result] = true;
      part.instructions.push_back(each);
    }
  return part;
}

void Program::run(Slots &slots) const {
  int64_t *const in = slots.data();
  for (const auto &[op, result, a, b, c, constant] : instructions) {
    int64_t *const out = in + result;
    // clang-format off
    switch (op) {
    case Op::Constant:   *out = constant; break;
    case Op::Add:        *out = static_cast<int64_t>(bits(in[a]) + bits(in[b])); break;
    case Op::Subtract:   *out = static_cast<int64_t>(bits(in[a]) - bits(in[b])); break;
    case Op::Multiply:   *out = static_cast<int64_t>(bits(in[a]) * bits(in[b])); break;
    case Op::Divide:     *out = quotient(in[a], in[b]); break;
    case Op::Remainder:  *out = modulo(in[a], in[b]); break;
    case Op::CeilDivide: *out = ceilQuotient(in[a], in[b]); break;
    case Op::Min:        *out = std::min(in[a], in[b]); break;
    case Op::Max:        *out = std::max(in[a], in[b]); break;
    case Op::FloatMultiply: *out = word(real(in[a]) * real(in[b])); break;
    case Op::FloatDivide:   *out = word(real(in[a]) / real(in[b])); break;
    case Op::Less:       *out = in[a] < in[b]; break;
    case Op::LessEqual:  *out = in[a] <= in[b]; break;
    case Op::Equal:      *out = in[a] == in[b]; break;
    case Op::NotEqual:   *out = in[a] != in[b]; break;
    case Op::And:        *out = in[a] != 0 && in[b] != 0; break;
    case Op::Or:         *out = in[a] != 0 || in[b] != 0; break;
    case Op::Select:     *out = in[a] != 0 ? in[b] : in[c]; break;
    }
    // clang-format on
  }
}

} // namespace lanewise
