#include "tests/unit/analysis/Harness.h"

#include <gtest/gtest.h>

namespace lanewise::test {
namespace {

/// The indices of a mod's loads from `table`, which show an integer exactly where a float cannot.
/// Also checks each load's `non_negative`.
std::vector<int64_t> tableIndices(mlir::Region &mod, const Position &at) {
  llvm::SmallVector<Datum> arguments(at.names.begin(), at.names.end());
  arguments.emplace_back(1.0F);
  std::vector<int64_t> seen;
  interpret(mod.front(), arguments, [&](mlir::Operation *op, llvm::ArrayRef<int64_t> indices) {
    if (auto load = mlir::dyn_cast<lw::AuxLoadOp>(op)) {
      for (auto [flag, index] :
           llvm::zip(load.getNonNegative().value_or(llvm::ArrayRef<bool>()), indices))
        EXPECT_TRUE(!flag || index >= 0);
      if (load.getTensor() == "table")
        llvm::append_range(seen, indices);
    }
    return at.read(op, indices);
  });
  return seen;
}

Position padded(Random &random) {
  Position at = random.position();
  at.names[lw::Q] += random.pick({0, 1024});
  at.names[lw::Kv] += random.pick({0, 0, 1024});
  return at;
}

TEST(Narrowing, RandomIntegersKeepTheirValues) {
  Random random(4);
  for (int trial = 0; trial < 600; ++trial) {
    const std::string text = "table[0, " + random.integer(1 + trial % 4) + "]";
    SCOPED_TRACE(text);
    Module plain(scoreSpec(text), ""), narrow(scoreSpec(text), "lw-narrow-mods");
    mlir::Region &mod = narrow.op().getScore();
    EXPECT_TRUE(mod.getOps<lw::FloorDivOp>().empty() && mod.getOps<lw::ModOp>().empty());
    for (int sample = 0; sample < 20; ++sample) {
      const Position at = padded(random);
      const std::vector<int64_t> expected = tableIndices(plain.op().getScore(), at);
      ASSERT_EQ(expected.size(), 2U);
      ASSERT_EQ(tableIndices(mod, at), expected);
    }
  }
}

TEST(Narrowing, RandomMasksKeepTheirValues) {
  Random random(5);
  for (int trial = 0; trial < 400; ++trial) {
    const std::string text = random.boolean(1 + trial % 3);
    SCOPED_TRACE(text);
    Module plain(maskSpec(text), "");
    Module narrow(maskSpec(text), trial % 4 ? "lw-narrow-mods" : "lw-narrow-mods,lw-narrow-mods");
    for (int sample = 0; sample < 20; ++sample) {
      const Position at = padded(random);
      ASSERT_EQ(std::get<int64_t>(at.evaluate(narrow.op().getMask())),
                std::get<int64_t>(at.evaluate(plain.op().getMask())));
    }
  }
}

TEST(Narrowing, DivisionIsPythons) {
  struct Case {
    const char *lhs;
    int64_t rhs, quotient, remainder;
  };
  // b is 0, and hides the dividend from the folder.
  for (const Case &c : {Case{"b + 7", 2, 3, 1}, Case{"b - 7", 2, -4, 1}, Case{"b + 7", -2, -4, -1},
                        Case{"b - 7", -2, 3, -1}, Case{"b - 6", 3, -2, 0}, Case{"b + 7", 0, 0, 0},
                        Case{"b - 2147483648", -1, 2147483648, 0},
                        Case{"b - 9223372036854775807 - 1", -1, INT64_MIN, 0}})
    for (const std::string &rhs :
         {std::string("n"), std::string("clamp(n, -9, 9)"), std::to_string(c.rhs)}) {
      const std::string text =
          "u = " + std::string(c.lhs) + "; v = " + rhs + "; table[u // v, u % v]";
      for (const char *pipeline : {"", "lw-narrow-mods"}) {
        Module module(scoreSpec(text), pipeline);
        EXPECT_EQ(tableIndices(module.op().getScore(), {.n = c.rhs}),
                  (std::vector{c.quotient, c.remainder}))
            << text << " with n = " << c.rhs;
      }
    }
}

} // namespace
} // namespace lanewise::test
