#include "tools/reference/Slopes.h"

#include <cmath>
#include <map>
#include <numbers>

namespace lanewise::reference {
namespace {

using std::numbers::ln2;

Partials either(bool first) { return first ? Partials{1, 0} : Partials{0, 1}; }

Partials halvedAtTies(double x, double y, bool first) {
  return x == y ? Partials{0.5, 0.5} : either(first || std::isnan(y));
}

Partials powerSlopes(double x, double y, double result) {
  return {y == 0 ? 0 : y * std::pow(x, y - 1), x == 0 && y >= 0 ? 0 : result * std::log(x)};
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

} // namespace

Slopes slopesOf(std::string_view op) {
  using P = Partials;
  static const std::map<std::string_view, Slopes> table = {
      {"+", [](double, double, double) { return P{1, 1}; }},
      {"-", [](double, double, double) { return P{1, -1}; }},
      {"*", [](double x, double y, double) { return P{y, x}; }},
      {"/", [](double, double y, double r) { return P{1 / y, -r / y}; }},
      {"**", powerSlopes},
      {"fmod", [](double x, double y, double) { return P{1, -std::trunc(x / y)}; }},
      {"float", [](double, double, double) { return P{1}; }},
      {"double", [](double, double, double) { return P{1}; }},
      {"min", [](double x, double y, double) { return halvedAtTies(x, y, x < y); }},
      {"max", [](double x, double y, double) { return halvedAtTies(x, y, x > y); }},
      {"at most", [](double x, double y, double) { return either(x <= y); }},
      {"at least", [](double x, double y, double) { return either(x >= y); }},
      {"abs", [](double x, double, double) { return P{x == 0 ? 0 : std::copysign(1.0, x)}; }},
      {"negate", [](double, double, double) { return P{-1}; }},
      {"floor", [](double, double, double) { return P{}; }},
      {"ceil", [](double, double, double) { return P{}; }},
      {"exp", [](double, double, double r) { return P{r}; }},
      {"exp2", [](double, double, double r) { return P{r * ln2}; }},
      {"log", [](double x, double, double) { return P{1 / x}; }},
      {"log2", [](double x, double, double) { return P{1 / (x * ln2)}; }},
      {"tanh", [](double, double, double r) { return P{1 - r * r}; }},
      {"sigmoid", [](double, double, double r) { return P{r * (1 - r)}; }},
      {"silu", [](double x, double, double r) { return P{logistic(x) + r * logistic(-x)}; }},
      {"softplus", [](double x, double, double) { return P{x <= 20 ? logistic(x) : 1}; }},
      {"sqrt", [](double, double, double r) { return P{0.5 / r}; }},
      {"rsqrt", [](double, double, double r) { return P{-0.5 * r * r * r}; }},
      {"sin", [](double x, double, double) { return P{std::cos(x)}; }},
      {"cos", [](double x, double, double) { return P{-std::sin(x)}; }}};
  return table.at(op);
}

} // namespace lanewise::reference
