#include "compiler/Analysis/Explain.h"
#include "compiler/Analysis/Interpreter.h"
#include "compiler/Analysis/Passes.h"
#include "compiler/Frontend/Import.h"
#include "templates/StateUpdate/Op.h"

#include "mlir/Pass/PassManager.h"

#include <gtest/gtest.h>

#include <cmath>

namespace lanewise::test {
namespace {

Spec stateSpec(const std::string &keys) {
  return parseSpec(R"({"op": "state_update", "dtype": "f32", "dim": 64, "dstate": 16, "aux": {
      "w": {"dtype": "f32", "shape": ["?", 64]}, "softplus": {"dtype": "f32", "shape": [4]}}, )" +
                       keys + "}",
                   "test");
}

/// The narrowed mods, at b = 1, t = 2, h = 3 and d = 4.
class StateMods : public testing::Test {
protected:
  void import(const std::string &keys) {
    module = importSpec(context, stateSpec(keys));
    mlir::PassManager passes(&context);
    passes.addPass(createNarrowMods());
    ASSERT_TRUE(mlir::succeeded(passes.run(*module)));
    op = *module->getOps<lw::StateUpdateOp>().begin();
  }

  static float evaluate(mlir::Region &mod, std::initializer_list<float> floats) {
    llvm::SmallVector<Datum> arguments{int64_t{1}, int64_t{2}, int64_t{3}, int64_t{4}};
    arguments.append(floats.begin(), floats.end());
    const auto unknown = [](mlir::Operation *, llvm::ArrayRef<int64_t>) { return Datum(); };
    return std::get<float>(interpret(mod.front(), arguments, unknown)[0]);
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module;
  lw::StateUpdateOp op;
};

TEST_F(StateMods, SoftplusKeepsItsRelativeAccuracy) {
  import(R"("dt_softplus": true)");
  for (int step = -8000; step <= 2000; ++step) {
    const float dt = static_cast<float>(step) / 100;
    ASSERT_NEAR(evaluate(op.getStep(), {dt}) / std::log1p(std::exp(double{dt})), 1, 5e-7) << dt;
  }
  for (const float large : {20.5F, 100.0F, 3e38F, INFINITY}) {
    EXPECT_EQ(evaluate(op.getStep(), {large}), large);
    EXPECT_EQ(evaluate(op.getStep(), {-10 * large}), 0);
  }
  EXPECT_TRUE(std::isnan(evaluate(op.getStep(), {NAN})));
}

TEST_F(StateMods, DefaultToDtAndSilu) {
  import(R"("tokens": 1)");
  EXPECT_TRUE(op.getGateNeedsZ());
  EXPECT_EQ(evaluate(op.getStep(), {-3}), -3);
  EXPECT_FLOAT_EQ(evaluate(op.getGate(), {3, 2}), 6 / (1 + std::exp(-2.0F)));
}

TEST_F(StateMods, BindEachName) {
  import(R"("dt_mod": "b * 1000 + t * 100 + h * 10 + d + dt", "gate_mod": "y - z + d // 2")");
  EXPECT_FALSE(op.getGateNeedsZ());
  EXPECT_EQ(evaluate(op.getStep(), {0.5}), 1234.5);
  EXPECT_EQ(evaluate(op.getGate(), {30, 10}), 22);
  EXPECT_TRUE(op.getGate().getOps<lw::FloorDivOp>().empty());
}

TEST(StateLanes, RunAlongD) {
  const std::vector<ModReport> report = explainLanes(
      stateSpec(R"("dt_mod": "w[h, d] + w[h + t, b] + dt", "gate_mod": "w[d, h] * y")"));
  using Names = std::vector<std::string>;
  EXPECT_EQ(std::tuple(report.size(), report[0].width, report[1].width), std::tuple(2, 8, 1));
  EXPECT_EQ(report[0].loads.at(0).kind, "contiguous");
  EXPECT_EQ(report[0].loads.at(0).varies, (Names{"h", "d"}));
  EXPECT_EQ(report[0].loads.at(1).reason, "no index depends on d");
  EXPECT_EQ(report[0].loads.at(1).varies, (Names{"b", "t", "h"}));
  EXPECT_EQ(report[1].loads.at(0).reason, "an index other than the last depends on d");
}

} // namespace
} // namespace lanewise::test
