#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

namespace lanewise {

/// Runs its tests at each level of the instruction set that this machine has.
class EachIsa : public testing::TestWithParam<const char *> {
protected:
  void SetUp() override;
  void TearDown() override;
};

#define LANEWISE_FOR_EACH_ISA(Suite)                                                               \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::Values("sse2", "avx2", "avx512"),                  \
                           [](const auto &info) { return std::string(info.param); })

/// `text` with each `$NAME` replaced.
std::string fill(std::string text, const std::map<std::string, std::string> &values);

/// Compiles `body`, in which `%a`, `%b` and `%out` are addresses, and runs `blocks` blocks of it.
/// A line `%x = at %base[%row, %col] ROW_BYTES COL_BYTES` is short for that address's arithmetic.
void runTileKernel(const std::string &body, const void *a, const void *b, void *out,
                   int blocks = 1);

} // namespace lanewise
