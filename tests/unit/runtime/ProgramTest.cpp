#include "runtime/Launch/Program.h"

#include "tests/unit/runtime/Support.h"

namespace lanewise::test {
namespace {

const Inputs inputs = {{"cores", 0}, {"q.size[2]", 1}, {"min.value", 2}};

int64_t evaluate(const Formula &formula) {
  Program program(inputs);
  const Slot result = program.add(formula);
  Slots slots = {132, 1000, -7};
  program.run(slots);
  return slots[result];
}

TEST(Program, FollowsC) {
  const std::vector<std::pair<Formula, int64_t>> cases = {
      {"1 + 2 * 3", 7},
      {"(1 + 2) * 3", 9},
      {"10 - 3 - 2", 5},
      {"100 / 5 / 2 % 7", 3},
      {"min.value / 2", -3},
      {"min.value % 4", -3},
      {"q.size[2] % 16", 8},
      {"1 < 2 == 2 > 1", 1},
      {"2 <= 2 && 2 >= 3", 0},
      {"1 || 0 && 0", 1},
      {"2 != 2", 0},
      {"!0 + !5 - -2", 3},
      {"0 ? 1 : 0 ? 2 : 3", 3},
      {"1 ? 0 ? 4 : 5 : 6", 5},
      {"min(cores, 5) + max(min.value, -9)", -2},
      {"ceildiv(q.size[2], 128) * 20 > cores ? cores : 1", 132},
      {"ceildiv(0, 16) + ceildiv(16, 16) + ceildiv(17, 16)", 3},
      {"fmul(1069547520, 1073741824)", 1077936128}, // 1.5 * 2 = 3
      {"fdiv(1077936128, 1073741824)", 1069547520},
      {"ceildiv(-7, 2)", -3},
      {"ceildiv(-7, -2)", 4}};
  for (const auto &[formula, value] : cases)
    EXPECT_EQ(evaluate(formula), value) << formula;
}

TEST(Program, NeverTraps) {
  EXPECT_EQ(evaluate("5 / 0 + 5 % 0 + ceildiv(5, 0)"), 0);
  EXPECT_EQ(evaluate("-9223372036854775808 / -1"), INT64_MIN);
  EXPECT_EQ(evaluate("-9223372036854775808 % -1"), 0);
  EXPECT_EQ(evaluate("9223372036854775807 + 1"), INT64_MIN);
}

TEST(Program, SharesCommonParts) {
  Program program(inputs);
  EXPECT_EQ(program.add("cores * 2 + 1"), program.add("(cores*2)+1"));
}

TEST(Program, RunsOnlyTheReadersOfAnInput) {
  Program program(inputs);
  const Slot reader = program.add("cores * 2 + q.size[2]"), other = program.add("min.value + 1");
  Slots slots = {132, 1000, -7};
  program.run(slots);
  slots[1] = slots[2] = 1;
  program.readersOf(std::array<Slot, 1>{1}).run(slots);
  EXPECT_EQ(slots[reader], 265);
  EXPECT_EQ(slots[other], -6);
}

TEST(Program, RefusesMalformedFormulas) {
  const std::vector<std::pair<Formula, std::string>> cases = {
      {"", "expected a value"},
      {"1 2", "column 3: expected an operator"},
      {"q.size[3]", "unknown name 'q.size[3]'"},
      {"min(1)", "expected ','"},
      {"1 ? 2", "expected ':'"},
      {"99999999999999999999", "too large"},
      {std::string(100000, '('), "nested too deeply"}};
  for (const auto &bad : cases)
    EXPECT_TRUE(fails([&] { evaluate(bad.first); }, bad.second, Error::Kind::Internal));
}

} // namespace
} // namespace lanewise::test
