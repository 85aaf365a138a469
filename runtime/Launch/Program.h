// Formulas, compiled to straight-line code over numbered slots.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace lanewise {

using Slot = uint16_t;

/// A launch's inputs, then the results of the program that ran last. It lives on the stack.
using Slots = std::array<int64_t, 8192>;

/// The slot of each name that formulas may use, such as "q.size[2]". They count up from 0.
using Inputs = std::map<std::string, Slot, std::less<>>;

/// Any number of formulas, with their common parts computed once. Arithmetic wraps.
class Program {
public:
  enum class Op : uint8_t {
    Constant,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    CeilDivide,
    Min,
    Max,
    FloatMultiply,
    FloatDivide,
    Less,
    LessEqual,
    Equal,
    NotEqual,
    And,
    Or,
    Select
  };

  /// `inputs` must outlive the calls to `add` and `readersOf`.
  explicit Program(const Inputs &inputs) : inputs(&inputs), first(inputs.size()) {}

  /// The slot in which `run` leaves the formula's value. A malformed one is an internal Error.
  Slot add(const Formula &formula);

  void run(Slots &slots) const;

  /// Inputs and results.
  [[nodiscard]] size_t slotCount() const { return first + instructions.size(); }

  /// The part that depends on the inputs in `changed`. It is only to be run, on slots that hold
  /// the results of the rest.
  [[nodiscard]] Program readersOf(std::span<const Slot> changed) const;

private:
  class Parser;

  struct Instruction {
    Op op;
    Slot result, a, b, c;
    int64_t constant;
  };

  Slot emit(Op op, Slot a, Slot b, Slot c = 0, int64_t constant = 0);

  const Inputs *inputs;
  size_t first; ///< The slot of the first instruction's result.
  std::vector<Instruction> instructions;
  std::map<std::tuple<Op, Slot, Slot, Slot, int64_t>, Slot> emitted;
};

} // namespace lanewise
