#include "tests/unit/cpu/TileKernel.h"

#include "compiler/Compiler.h"
#include "compiler/Target/Cpu/Isa.h"
#include "runtime/Devices/Cpu/HostObject.h"
#include "templates/Kit/Target.h"

#include <regex>

namespace lanewise {
namespace {

Kernel compileBody(const std::string &body) {
  static const std::regex address(
      R"((%[\w.]+) = at (%[\w.]+)\[(%[\w.]+), (%[\w.]+)\] (\d+) (\d+))");
  const std::string expanded = std::regex_replace(body, address, R"(
    $1.down = arith.constant $5 : i32
    $1.right = arith.constant $6 : i32
    $1.row = arith.muli $3, $1.down : i32
    $1.col = arith.muli $4, $1.right : i32
    $1.sum = arith.addi $1.row, $1.col : i32
    $1.wide = arith.extsi $1.sum : i32 to i64
    $1 = arith.addi $2, $1.wide : i64)");
  const std::string text = R"(module {
    module @only attributes {tile.guard = "1", tile.workspace = "0", tile.schedule = ""} {
      func.func @kernel(%a: i64 {tile.value = "0"}, %b: i64 {tile.value = "0"},
                        %out: i64 {tile.value = "0"})
          attributes {tile.grid = "1", tile.threads = 1 : i32} {
        %true = arith.constant true
        %zero = arith.constant 0 : i32
        %block = tile.block_id
        )" + expanded + "\nreturn }}}";

  return compileTileText(text, *findTarget("cpu"))[0].kernels[0];
}

} // namespace

void EachIsa::SetUp() {
  setenv("LANEWISE_CPU_ISA", GetParam(), 1);
  if (cpu::hostIsa().name != GetParam())
    GTEST_SKIP() << "this machine has no " << GetParam();
}

void EachIsa::TearDown() { unsetenv("LANEWISE_CPU_ISA"); }

std::string fill(std::string text, const std::map<std::string, std::string> &values) {
  for (const auto &[name, value] : values)
    text = std::regex_replace(text, std::regex("\\$" + name), value);
  return text;
}

void runTileKernel(const std::string &body, const void *a, const void *b, void *out, int blocks) {
  struct alignas(64) Line {
    std::array<int64_t, 8> words = {-1, -1, -1, -1, -1, -1, -1, -1};
  };
  const Kernel kernel = compileBody(body);
  const HostObject object(kernel.code, kernel.name);
  const size_t lines = (kernel.sharedBytes + sizeof(Line) - 1) / sizeof(Line);
  std::vector<Line> scratch(lines + 1);
  const std::array<const void *, 3> args = {a, b, out};
  auto *entry = reinterpret_cast<void (*)(const void *, int32_t, int32_t, void *)>(object.entry());
  for (int block = 0; block < blocks; ++block)
    entry(static_cast<const void *>(args.data()), block, blocks, scratch.data());
  EXPECT_EQ(scratch.back().words, Line().words) << "the kernel wrote past its scratch";
}

} // namespace lanewise
