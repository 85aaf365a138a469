#include "compiler/Analysis/Explain.h"
#include "tests/unit/analysis/Harness.h"

#include <gtest/gtest.h>

namespace lanewise::test {
namespace {

/// The last index of the last load that a score mod makes.
int64_t lastIndex(mlir::Region &mod, const Position &at) {
  llvm::SmallVector<Datum> arguments(at.names.begin(), at.names.end());
  arguments.emplace_back(1.0F);
  int64_t index = 0;
  interpret(mod.front(), arguments, [&](mlir::Operation *load, llvm::ArrayRef<int64_t> indices) {
    if (!indices.empty())
      index = indices.back();
    return at.read(load, indices);
  });
  return index;
}

void expectAlignedRun(mlir::Region &mod, Position at, int64_t width) {
  at.names[lw::Kv] -= at.names[lw::Kv] % width;
  const int64_t first = lastIndex(mod, at);
  EXPECT_GE(first, 0);
  EXPECT_EQ(first % width, 0);
  for (int64_t lane = 1; lane < width; ++lane) {
    ++at.names[lw::Kv];
    EXPECT_EQ(lastIndex(mod, at), first + lane);
  }
}

void expectToIgnore(mlir::Region &mod, Position at, lw::ModArg name) {
  const int64_t before = lastIndex(mod, at);
  at.names[name] += 37;
  EXPECT_EQ(lastIndex(mod, at), before);
}

TEST(Lanes, RandomIndicesBehaveAsClassified) {
  Random random(1);
  std::map<lw::LoadKind, int> seen;
  for (int trial = 0; trial < 1000; ++trial) {
    const std::string text = "table[0, " + random.index(1 + trial % 3) + "]";
    SCOPED_TRACE(text);
    Module module(scoreSpec(text), "lw-lane-analysis");
    mlir::Region &mod = module.op().getScore();
    lw::AuxLoadOp load = *mod.getOps<lw::AuxLoadOp>().begin();
    const auto varies = load.getVariesAttr().getAsValueRange<mlir::StringAttr>();
    ++seen[*load.getKind()];
    EXPECT_EQ(load.getKind() == lw::LoadKind::LaneUniform, !llvm::is_contained(varies, "kv"));
    for (int sample = 0; sample < 6; ++sample) {
      if (load.getKind() == lw::LoadKind::Contiguous)
        expectAlignedRun(mod, random.position(), *load.getWidth());
      for (auto [axis, name] :
           {std::pair{"kv", lw::Kv}, {"q", lw::Q}, {"h", lw::H}, {"b", lw::KvStart}})
        if (!llvm::is_contained(varies, axis))
          expectToIgnore(mod, random.position(), name);
    }
  }
  for (auto kind : {lw::LoadKind::Gather, lw::LoadKind::LaneUniform, lw::LoadKind::Contiguous})
    EXPECT_GT(seen[kind], 100);
}

TEST(Lanes, WidthsOfLastIndices) {
  const std::pair<const char *, int> cases[] = {{"kv", 8},
                                                {"kv + 4", 4},
                                                {"kv + 2 * q", 2},
                                                {"kv + 1", 0},
                                                {"kv + q", 0},
                                                {"kv - 8", 0},
                                                {"kv + 8 * n", 0},
                                                {"2 * kv", 0},
                                                {"kv % 4", 4},
                                                {"kv % 24", 8},
                                                {"kv % 7", 0},
                                                {"kv // 2", 0},
                                                {"(kv - 8) % 64", 8},
                                                {"kv + q - q", 8},
                                                {"2 * kv - kv", 8},
                                                {"kv * 2 // 2", 8},
                                                {"q * 16 * h + kv", 8},
                                                {"kv_start + kv", 0},
                                                {"kv // 64 * 128 + kv % 64", 8},
                                                {"min(kv, 7)", 0}};
  for (auto [index, width] : cases) {
    const ModReport mod = explainLanes(scoreSpec("table[q, " + std::string(index) + "]"))[1];
    EXPECT_EQ(mod.loads.at(0).width.value_or(0), width) << index;
    EXPECT_EQ(mod.loads.at(0).kind, width ? "contiguous" : "gather") << index;
    EXPECT_EQ(mod.width, std::max(width, 1)) << index;
  }
}

TEST(Lanes, ReportListsLoadsAsWritten) {
  const std::vector<ModReport> report =
      explainLanes(scoreSpec("table[ints[b], q] + bytes[kv] + ints[b]"));
  EXPECT_EQ(report[0].width, 32);
  EXPECT_TRUE(report[0].loads.empty());
  EXPECT_EQ(report[1].width, 8);
  std::vector<std::string> lines;
  lines.reserve(report[1].loads.size());
  for (const LoadReport &load : report[1].loads)
    lines.push_back(std::to_string(load.line) + ":" + std::to_string(load.column) + " " +
                    load.tensor + " " + load.kind + " " + llvm::join(load.varies, ","));
  EXPECT_EQ(lines, (std::vector<std::string>{"1:1 table gather b,q", "1:7 ints lane_uniform b",
                                             "1:21 bytes gather kv", "1:33 ints lane_uniform b"}));
  EXPECT_EQ(report[1].loads.at(2).alignedWidth, 8);
}

TEST(Explain, FindsNothingInAnOpWithoutMods) {
  for (const std::string op : {"append", "merge"}) {
    const Spec spec = parseSpec(R"({"dtype": "f16", "head_dim": 8, "op": ")" + op + R"("})", "s");
    EXPECT_TRUE(explainLanes(spec).empty());
    EXPECT_TRUE(classifyTiles(spec, {64, 64, 16, 16}).empty());
  }
}

} // namespace
} // namespace lanewise::test
