#include "compiler/Analysis/Explain.h"

#include "compiler/Analysis/Interpreter.h"
#include "compiler/Analysis/Mods.h"
#include "compiler/Analysis/Passes.h"
#include "compiler/Frontend/Import.h"
#include "dialects/Lw/Masks.h"
#include "runtime/Error.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Keeps `classifyTiles` to a few seconds.
constexpr int64_t maxTiles = int64_t{1} << 20;

/// A spec's module after one pass.
class Analysed {
public:
  Analysed(const Spec &spec, std::unique_ptr<Pass> pass) {
    module = importSpec(context, spec);
    PassManager passes(&context);
    passes.addPass(std::move(pass));
    if (failed(passes.run(*module)))
      throw Error(Error::Kind::Internal, spec.origin + ": the analysis of the mods failed");
  }

  SmallVector<Mod> mods() { return modsOf(*module); }

private:
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
};

std::optional<int> widthOf(Operation *op, StringRef name) {
  const auto width = op->getAttrOfType<IntegerAttr>(name);
  return width ? std::optional<int>(width.getInt()) : std::nullopt;
}

LoadReport reportLoad(lw::AuxLoadOp load) {
  LoadReport report{.tensor = load.getTensor().str(),
                    .kind = lw::stringifyLoadKind(*load.getKind()).str(),
                    .width = load.getWidth(),
                    .alignedWidth = widthOf(load, alignedWidthAttr),
                    .reason = load.getReason()->str()};
  for (StringRef axis : load.getVariesAttr().getAsValueRange<StringAttr>())
    report.varies.push_back(axis.str());
  if (const auto place = load.getLoc()->findInstanceOf<FileLineColRange>()) {
    report.line = static_cast<int>(place.getStartLine());
    report.column = static_cast<int>(place.getStartColumn());
  }
  return report;
}

ModReport reportMod(const Mod &mod) {
  ModReport report{mod.form->key, *widthOf(mod.region->getParentOp(), mod.widthAttr())};
  for (auto load : mod.region->getOps<lw::AuxLoadOp>())
    report.loads.push_back(reportLoad(load));
  // A nested load is computed first, but written later.
  std::ranges::sort(report.loads, {},
                    [](const LoadReport &load) { return std::pair(load.line, load.column); });
  return report;
}

void checkGrid(const TileGrid &grid) {
  for (const int64_t length : {grid.qLen, grid.kvLen})
    if (length < 0 || length > lw::maxExtent)
      throw badInput("a length must be from 0 to " + std::to_string(lw::maxExtent) + ", not " +
                     std::to_string(length));
  for (const int64_t size : {grid.tileRows, grid.tileColumns})
    if (size < 1 || size > lw::maxExtent)
      throw badInput("a tile size must be from 1 to " + std::to_string(lw::maxExtent) + ", not " +
                     std::to_string(size));
  const int64_t rows = llvm::divideCeilSigned(grid.qLen, grid.tileRows);
  if (rows * std::max<int64_t>(llvm::divideCeilSigned(grid.kvLen, grid.tileColumns), 1) > maxTiles)
    throw badInput("cannot classify more than " + std::to_string(maxTiles) + " tiles");
}

Datum readDefault(Operation *load, ArrayRef<int64_t>) {
  auto scalar = dyn_cast<lw::ScalarLoadOp>(load);
  if (!scalar)
    return {};
  return datumOf(SymbolTable::lookupNearestSymbolFrom<lw::ScalarOp>(load, scalar.getScalarAttr())
                     .getFallback());
}

TileClass classifyTile(Block &bounds, const TileGrid &grid, int64_t q, int64_t kv) {
  SmallVector<Datum, 16> box(bounds.getNumArguments(), int64_t{0});
  for (const lw::Probe &probe : lw::probesOf(cast<lw::Attends>(bounds.getParentOp()))) {
    box[probe.argument] = probe.least;
    box[probe.argument + 1] = probe.greatest;
  }
  const auto set = [&](lw::ModArg name, int64_t lo, int64_t hi) {
    box[2 * name] = lo;
    box[2 * name + 1] = hi;
  };
  set(lw::Q, q, std::min(q + grid.tileRows, grid.qLen) - 1);
  set(lw::Kv, kv, std::min(kv + grid.tileColumns, grid.kvLen) - 1);
  set(lw::QLen, grid.qLen, grid.qLen);
  set(lw::KvLen, grid.kvLen, grid.kvLen);
  const SmallVector<Datum> answer = interpret(bounds, box, readDefault);
  if (answer[0] == Datum(int64_t{0}))
    return TileClass::Empty;
  return answer[1] == Datum(int64_t{1}) ? TileClass::Full : TileClass::Partial;
}

} // namespace

std::vector<ModReport> explainLanes(const Spec &spec) {
  Analysed analysed(spec, createLaneAnalysis());
  std::vector<ModReport> reports;
  for (const Mod &mod : analysed.mods())
    if (mod.form)
      reports.push_back(reportMod(mod));
  return reports;
}

std::vector<std::vector<TileClass>> classifyTiles(const Spec &spec, const TileGrid &grid) {
  checkGrid(grid);
  Analysed analysed(spec, createMaskBounds());
  const SmallVector<Mod> mods = analysed.mods();
  if (mods.empty() || mods.back().form)
    return {};
  Region *bounds = mods.back().region;
  std::vector<std::vector<TileClass>> tiles;
  for (int64_t q = 0; q < grid.qLen; q += grid.tileRows) {
    std::vector<TileClass> &row = tiles.emplace_back();
    for (int64_t kv = 0; kv < grid.kvLen; kv += grid.tileColumns)
      row.push_back(bounds->empty() ? TileClass::Full : classifyTile(bounds->front(), grid, q, kv));
  }
  return tiles;
}

} // namespace lanewise
