#include "tests/tile/TileTest.h"
#include "tests/support/Poison.h"

#include "compiler/Compiler.h"
#include "dialects/Tile/Launch.h"
#include "dialects/Tile/SharedMemory.h"
#include "runtime/Error.h"
#include "tests/simulator/Model.h"

#include <sstream>

namespace lanewise {
namespace {

std::string withoutLines(const std::string &text, const std::string &part) {
  std::istringstream lines(text);
  std::string kept;
  for (std::string line; std::getline(lines, line);)
    if (line.find(part) == std::string::npos)
      kept += line + "\n";
  return kept;
}

} // namespace

Elements scattered(int seed, int most) {
  return [=](int row, int col) {
    uint32_t bits = (seed * 1009U + row) * 1013U + col;
    for (int round = 0; round < 3; ++round)
      bits = (bits ^ bits >> 15) * 0x9E3779B1U;
    return static_cast<int>((bits >> 4) % (2 * most + 1)) - most;
  };
}

void TileTest::SetUp() {
  const std::string named = simulator::targetOfDevice(GetParam());
  if (GetParam().starts_with("cuda") && !Device::preferred().runs(named.empty() ? "sm_80" : named))
    GTEST_SKIP() << "there is no NVIDIA GPU that runs the target";
  if (!GetParam().starts_with("model"))
    device = &Device::get(GetParam() == "cpu" ? "cpu" : "cuda", named);
  target = findTarget(device ? device->target() : named);
}

mlir::Type TileTest::typeOf(KernelBuilder &k, const tile::Layout &layout) const {
  const auto [rows, cols] = layout.shape();
  return mlir::RankedTensorType::get({rows, cols}, k.getF32Type(),
                                     target->accumulator ? k.getAttr<tile::LayoutAttr>(layout)
                                                         : mlir::Attribute());
}

std::string TileTest::output(const std::string &label, tile::Coord shape, DType dtype,
                             const Elements &expected, const Elements &initial) {
  const std::string name = "m" + std::to_string(matrices.size());
  const int64_t stride = llvm::alignTo(shape.col, 8);
  const harness::HostTensor tensor(dtype, {shape.row, shape.col}, {stride, 1});
  if (initial)
    tensor.generate([&](const harness::Dims &at, int64_t) { return initial(at[0], at[1]); });
  matrices[name] = {label, tensor, expected};
  return name;
}

Val TileTest::address(KernelBuilder &k, const std::string &name, const Val &row,
                      const Operand &col) {
  const harness::HostTensor &tensor = matrices.at(name).initial;
  return k.wideArgument(name + ".address") +
         ((row * tensor.strides[0] + col) * bytesOf(tensor.dtype)).i64();
}

Val TileTest::input(KernelBuilder &k, mlir::Type type, const Elements &elements) {
  const std::string name = output("input", tile::shapeOf(type), DType::F32, nullptr, elements);
  return k.map(type, {}, [&](Val row, Val col, const Vals &) {
    return Vals{k.read(address(k, name, row, col), k.getF32Type())};
  })[0];
}

Val TileTest::inputBuffer(KernelBuilder &k, int rows, int cols, const Elements &elements) {
  const std::string name = output("input", {rows, cols},
                                  target->halfMatmul ? DType::F16 : DType::F32, nullptr, elements);
  const Val buffer = k.alloc(1, rows, cols, operandType(k));
  k.gather(buffer, operandType(k), 8,
           [&](Val row, Val col) { return Access{address(k, name, row, col), k.flag(true)}; });
  return buffer;
}

void TileTest::expectTile(KernelBuilder &k, const std::string &label, const Val &tile,
                          const Elements &expected) {
  const tile::Coord shape = tile::shapeOf(tile.type());
  const std::string name = output(label, shape, DType::F32, expected);
  k.store(tile, k.getF32Type(), shape.col,
          [&](Val row) { return Access{address(k, name, row), k.flag(true)}; });
}

std::string TileTest::textOf(int threads, int blocks, const Build &build, int64_t &sharedBytes) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect>();
  const mlir::Location nowhere = mlir::UnknownLoc::get(&context);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(nowhere);
  auto variant = mlir::ModuleOp::create(nowhere, "only");
  module->push_back(variant);
  tile::launch::setOnVariant(variant, "1", "0", "");
  KernelBuilder k(variant, "kernel", *target, threads, std::to_string(blocks));
  build(k);
  if (target->accumulator)
    sharedBytes = tile::sharedBytesOf(*variant.getOps<mlir::func::FuncOp>().begin(), target->lanes);
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream);
  return text;
}

void TileTest::launch(const std::shared_ptr<const Artifact> &artifact, Device &on) {
  harness::Tensors tensors;
  for (const auto &[name, matrix] : matrices)
    tensors[name] = matrix.initial.clone();
  simulator::runOnce(artifact, on, tensors, {});
  for (const auto &[name, matrix] : matrices) {
    const harness::HostTensor &tensor = tensors.at(name);
    EXPECT_EQ(firstStrayByte(tensor), std::nullopt) << matrix.label;
    for (int64_t i = 0; matrix.expected && i < tensor.count(); ++i) {
      const int row = i / tensor.shape[1], col = i % tensor.shape[1];
      const double got = tensor.get({row, col}), expected = matrix.expected(row, col);
      if (got == expected)
        continue;
      ADD_FAILURE() << matrix.label << " has " << got << " at (" << row << ", " << col
                    << "), and should have " << expected;
      break;
    }
  }
}

void TileTest::run(int threads, int blocks, const Build &build) {
  matrices.clear();
  int64_t counted = 0;
  const std::string text = textOf(threads, blocks, build, counted);
  const auto artifact = std::make_shared<Artifact>(Artifact{.target = std::string(target->name)});
  for (const auto &[name, matrix] : matrices)
    artifact->signature.tensors.push_back(
        {.name = name, .dtype = matrix.initial.dtype, .rank = 2, .written = !!matrix.expected});
  if (dropped.empty())
    artifact->variants = compileTileText(text, *target);
  if (!device)
    artifact->variants = compileTileText(text, *target, Stage::Thread);
  Kernel &kernel = artifact->variants[0].kernels[0];
  if (target->accumulator)
    EXPECT_EQ(kernel.sharedBytes, counted);
  if (device)
    return launch(artifact, *device);
  if (!dropped.empty())
    kernel.code = withoutLines(kernel.code, dropped);
  for (unsigned seed = 0; seed < 3; ++seed) {
    simulator::Model model(artifact->target, 3, seed);
    launch(artifact, model);
  }
}

void TileTest::expectError(int threads, int blocks, const Build &build, const std::string &cause) {
  try {
    run(threads, blocks, build);
    ADD_FAILURE() << "no error names " << cause;
  } catch (const Error &error) {
    EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
  }
}

void TileTest::runOrRefuse(bool hasMeans, const std::string &op, int threads, int blocks,
                           const Build &build) {
  if (hasMeans)
    return run(threads, blocks, build);
  expectError(threads, blocks, build, "'" + op + "' op");
}

} // namespace lanewise
