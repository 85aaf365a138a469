#include "runtime/Launch/ProgramMemo.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>

namespace lanewise::test {
namespace {

const Inputs memoInputs = {
    {"cores", 0}, {"workspace", 1}, {"x.address", 2}, {"x.size[0]", 3}, {"n.value", 4}};

Program example() {
  Program program(memoInputs);
  for (const char *formula :
       {"7 + ceildiv(x.size[0], 2) * cores", "x.address % 2 == 0 && n.value < 1", "1 - x.address",
        "workspace + x.size[0] * 4", "n.value ? 5 : x.address + 1", "cores ? workspace : 9"})
    program.add(formula);
  return program;
}

/// Starts from all zeros and changes one input at a time, so most runs find the one before.
void expectSameResults(const ProgramMemo &memo, unsigned seed) {
  const Program program = example();
  std::mt19937 random(seed);
  Slots expected{}, got{};
  for (int step = 0; step < 20000; ++step) {
    std::fill_n(got.begin(), program.slotCount(), -99);
    std::copy_n(expected.begin(), memoInputs.size(), got.begin());
    program.run(expected);
    memo.run(got);
    ASSERT_TRUE(std::equal(got.begin(), got.begin() + program.slotCount(), expected.begin()))
        << "at step " << step;
    expected[random() % memoInputs.size()] = random() % 3;
  }
}

TEST(ProgramMemo, FollowsEveryInput) { expectSameResults({example(), memoInputs}, 0); }

TEST(ProgramMemo, ServesSeveralThreads) {
  const ProgramMemo memo(example(), memoInputs);
  std::vector<std::jthread> threads(4);
  for (unsigned seed = 0; seed < threads.size(); ++seed)
    threads[seed] = std::jthread([&, seed] { expectSameResults(memo, seed); });
}

} // namespace
} // namespace lanewise::test
