// Small tile kernels against plain loops, on every device. The inputs are chosen so that results
// are exact. A test's name ends in its device, as in tests/numeric.
#pragma once

#include "runtime/Devices/Device.h"
#include "templates/Kit/Ir/KernelBuilder.h"
#include "tests/simulator/Devices.h"
#include "tools/harness/HostTensor.h"

#include <gtest/gtest.h>

namespace lanewise {

/// The elements of a matrix, by row and column.
using Elements = std::function<double(int, int)>;

/// Integers from -`most` to `most` that show no pattern.
Elements scattered(int seed, int most = 8);

class TileTest : public testing::TestWithParam<std::string> {
protected:
  using Build = std::function<void(KernelBuilder &)>;

  void SetUp() override;

  /// The threads of so many warps; one where a block is one thread.
  int threadsOf(int warps) const { return target->lanes == 1 ? 1 : warps * target->lanes; }
  /// The GPU whose layouts a test uses. On the CPU they give only a shape.
  const Target &gpu() const { return target->accumulator ? *target : *findTarget("sm_90a"); }
  mlir::Type typeOf(KernelBuilder &k, const tile::Layout &layout) const;
  /// What a matmul takes.
  mlir::Type operandType(KernelBuilder &k) const {
    return target->halfMatmul ? k.getF16Type() : k.getF32Type();
  }

  // These declare the matrices of the kernel that is being built.
  Val input(KernelBuilder &k, mlir::Type type, const Elements &elements);
  Val inputBuffer(KernelBuilder &k, int rows, int cols, const Elements &elements);
  /// Gives the name of a matrix that must end as `expected`. It starts as `initial`, or else NaN.
  std::string output(const std::string &label, tile::Coord shape, DType dtype,
                     const Elements &expected, const Elements &initial = nullptr);
  /// Stores a tile of `f32`, which must be `expected`.
  void expectTile(KernelBuilder &k, const std::string &label, const Val &tile,
                  const Elements &expected);
  Val address(KernelBuilder &k, const std::string &name, const Val &row, const Operand &col = 0);

  /// Builds, compiles and launches a kernel, and checks its outputs. A model runs it in every order
  /// of warps, and the assembler must take it too.
  void run(int threads, int blocks, const Build &build);
  /// The same, which must end in an error that has `cause`.
  void expectError(int threads, int blocks, const Build &build, const std::string &cause);
  /// `run` if the target has the means; otherwise `expectError`, for a refusal of `op`.
  void runOrRefuse(bool hasMeans, const std::string &op, int threads, int blocks,
                   const Build &build);

  const Target *target = nullptr;
  Device *device = nullptr; ///< Null for a model.
  std::string dropped;      ///< A model leaves out the lines of a kernel that have this.

private:
  struct Matrix {
    std::string label;
    harness::HostTensor initial;
    Elements expected; ///< Null for an input.
  };

  std::string textOf(int threads, int blocks, const Build &build, int64_t &sharedBytes);
  void launch(const std::shared_ptr<const Artifact> &artifact, Device &on);

  std::map<std::string, Matrix> matrices;
};

#define TILE_SUITE(Name)                                                                           \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(simulator::allDeviceNames()),                 \
                           [](const auto &info) { return info.param; })

} // namespace lanewise
