#include "compiler/Compiler.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace lanewise {
namespace {

TEST(Assembler, IsDescribedByItsOwnVersion) {
  const std::string program = testing::TempDir() + "lanewise-described-ptxas";
  std::ofstream(program) << "#!/bin/sh\necho 'Cuda compilation tools, release 12.8, V12.8.93'\n";
  std::filesystem::permissions(program, std::filesystem::perms::owner_all);
  setenv("LANEWISE_PTXAS", program.c_str(), 1);
  EXPECT_EQ(describeAssembler("sm_90a"), program + " (release 12.8), else the driver");
  std::filesystem::remove(program);
  EXPECT_EQ(describeAssembler("sm_90a"), program + " (gives no version), else the driver");
  setenv("LANEWISE_PTXAS", "", 1);
  EXPECT_EQ(describeAssembler("sm_80"), "the driver");
  unsetenv("LANEWISE_PTXAS");
}

} // namespace
} // namespace lanewise
