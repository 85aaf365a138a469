#include "compiler/Compiler.h"
#include "lanewise/lanewise.hpp"
#include "runtime/Error.h"
#include "runtime/Launch/Executable.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

namespace lanewise {
namespace {

Spec specIn(const std::string &dtype) {
  return parseSpec(R"({"op": "rms_norm", "head_dim": 24, "dtype": ")" + dtype + "\"}", "spec");
}

TEST(AddedOp, RunsOnTheCpuAndChecksItsArguments) {
  constexpr int64_t rows = 70, width = 24;
  std::vector<float> x(rows * width), out(x.size());
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = std::sin(static_cast<float>(i));
  std::array<int64_t, 2> shape = {rows, width}, shorter = {rows - 1, width};
  const DLTensor input{x.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data()};
  DLTensor output{out.data(), input.device, 2, input.dtype, shape.data()};

  const Executable kernel(std::make_shared<Artifact>(compile(specIn("f32"), {})),
                          Device::get("cpu"));
  Arguments arguments;
  arguments.tensor("x", input).tensor("out", output).scalar("eps", 0.25);
  kernel.launch(arguments.view());
  for (int64_t row = 0; row < rows; ++row) {
    double squares = 0;
    for (int64_t d = 0; d < width; ++d)
      squares += x[row * width + d] * x[row * width + d];
    for (int64_t at = row * width; at < (row + 1) * width; ++at)
      ASSERT_NEAR(out[at], x[at] / std::sqrt(squares / width + 0.25), 1e-6) << at;
  }

  output.shape = shorter.data();
  EXPECT_THROW(kernel.launch(Arguments().tensor("x", input).tensor("out", output).view()), Error);
}

TEST(AddedOp, CompilesForEveryGpu) {
  for (const char *target : {"sm_90a", "sm_80", "gfx942"})
    EXPECT_NE(emit(specIn("bf16"), {target}, Stage::Asm).find("rms_norm"), std::string::npos);
}

TEST(AddedOp, GetsTheFrontEndsErrors) {
  EXPECT_THROW(specIn("i8"), Error);
  EXPECT_THROW(parseSpec(R"({"op": "rms_norm", "dtype": "f32", "causal": true})", "spec"), Error);
}

} // namespace
} // namespace lanewise
