// When a variant may run: a condition on a launch's sizes, typed so that it cannot be malformed.
#pragma once

#include "runtime/Artifact/Artifact.h"

namespace lanewise {

class Condition {
public:
  explicit Condition(Formula text) : text(std::move(text)) {}
  /// That a launch has an optional tensor.
  static Condition given(const std::string &tensor) { return Condition(tensor + ".given"); }

  friend Condition operator&&(const Condition &a, const Condition &b) {
    return Condition(a.text == "1" ? b.text : a.text + " && " + b.text);
  }
  friend Condition operator||(const Condition &a, const Condition &b) {
    return Condition("(" + a.text + " || " + b.text + ")");
  }
  Condition operator!() const { return Condition("!(" + text + ")"); }

  Formula text;
};

/// An integer that a launch knows.
class Count {
public:
  Count(int64_t value) : text(std::to_string(value)) {}
  explicit Count(const Formula &formula)
      : text(formula.find(' ') == Formula::npos ? formula : "(" + formula + ")") {}

  static Count cores() { return Count("cores"); }
  static Count scalar(const std::string &name) { return Count(name + ".value"); }
  static Count address(const std::string &tensor) { return Count(tensor + ".address"); }
  static Count stride(const std::string &tensor, int axis) {
    return Count(tensor + ".stride[" + std::to_string(axis) + "]");
  }

  friend Count operator+(const Count &a, const Count &b) { return Count(join(a, "+", b)); }
  friend Count operator*(const Count &a, const Count &b) { return Count(join(a, "*", b)); }
  friend Count ceilDiv(const Count &a, const Count &b) {
    return Count("ceildiv(" + a.text + ", " + b.text + ")");
  }
  friend Condition operator==(const Count &a, const Count &b) {
    return Condition(join(a, "==", b));
  }
  friend Condition operator<(const Count &a, const Count &b) { return Condition(join(a, "<", b)); }
  friend Condition operator<=(const Count &a, const Count &b) {
    return Condition(join(a, "<=", b));
  }
  friend Condition operator>(const Count &a, const Count &b) { return b < a; }
  friend Condition operator>=(const Count &a, const Count &b) { return b <= a; }
  Condition isMultipleOf(int64_t factor) const { return Count(join(*this, "%", factor)) == 0; }

private:
  static Formula join(const Count &a, const char *sign, const Count &b) {
    return a.text + " " + sign + " " + b.text;
  }

  Formula text;
};

/// Conditions that must all hold, and what they mean in a few words.
struct Guard {
  /// Empty words suit a limit that almost no launch meets.
  void require(const Condition &condition, const std::string &words) {
    holds = holds && condition;
    if (!words.empty() && when.find(words) == std::string::npos)
      when += (when.empty() ? "" : "; ") + words;
  }

  /// The words are its comment.
  Formula formula() const { return when.empty() ? holds.text : holds.text + " # " + when; }

  Condition holds{"1"};
  std::string when;
};

} // namespace lanewise
