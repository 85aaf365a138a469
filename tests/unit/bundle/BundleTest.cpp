#include "api/Bundles.h"
#include "lanewise/lanewise.hpp"
#include "runtime/Artifact/Sha256.h"
#include "runtime/Cache/Cache.h"
#include "runtime/Error.h"
#include "runtime/Launch/Executable.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace lanewise {
namespace {

constexpr DLDevice cpu{kDLCPU, 0};
constexpr const char *lifted = R"({"scalars": {"lift": 0.0}, "score_mod": "score + kv * lift",
    "op": "attention", "dtype": "bf16", "head_dim": 16, "causal": false})";

/// Runs the targets given, best first, and loads nothing.
class Card final : public Device {
public:
  explicit Card(std::vector<std::string> targets) : targets(std::move(targets)) {}
  [[nodiscard]] DLDevice id() const override { return {kDLCUDA, 0}; }
  [[nodiscard]] std::string name() const override { return "card"; }
  [[nodiscard]] std::string target() const override { return targets.front(); }
  [[nodiscard]] bool runs(std::string_view other) const override {
    return std::ranges::count(targets, other) > 0;
  }
  [[nodiscard]] int cores() const override { return 132; }
  std::shared_ptr<const LoadedKernel> load(const Kernel &) override { return nullptr; }
  std::shared_ptr<void> allocate(size_t) override { return nullptr; }
  void upload(void *, const void *, size_t) override {}
  void download(void *, const void *, size_t) override {}
  void fill(void *, uint8_t, size_t) override {}
  std::unique_ptr<Stream> newStream() override { return nullptr; }

private:
  std::vector<std::string> targets;
};

std::string storedBytes() {
  std::ifstream file(VERSION1, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// One query on two keys with the values 0 and 8, weighted 1 to 3.
void expectSix(const CompiledKernel &kernel) {
  constexpr uint16_t eight = 0x4100, six = 0x40C0;
  alignas(64) std::array<uint16_t, 32> zeros{}, values{}, result{};
  values[16] = eight;
  std::array<int64_t, 4> one{1, 1, 1, 16}, two{1, 1, 2, 16};
  const auto view = [](auto &data, auto &shape) {
    return DLTensor{data.data(), cpu, 4, {kDLBfloat, 16, 1}, shape.data(), nullptr, 0};
  };
  const DLTensor q = view(zeros, one), k = view(zeros, two), v = view(values, two),
                 out = view(result, one);
  kernel.launch(Arguments()
                    .tensor("q", q)
                    .tensor("k", k)
                    .tensor("v", v)
                    .tensor("out", out)
                    .scalar("lift", std::log(3.0)));
  EXPECT_EQ(result[0], six);
}

std::string errorOf(const std::function<void()> &action) {
  try {
    action();
  } catch (const std::runtime_error &error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_REFUSED(code, cause)                                                                \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, errorOf([&] { code; }))

TEST(Version1, IsReadWhole) {
  const std::string bytes = storedBytes();
  EXPECT_EQ(toHex(sha256(bytes)),
            "c9fed37974ac36847882c7d1485dd858e4eac0fbd3ac4a4f613cbd4e0a54c0d3");
  EXPECT_TRUE(writeBundle(readBundle(bytes)) == bytes);
}

TEST(Version1, RunsOnTheCpuByNameAndBySpec) {
  if (!__builtin_cpu_supports("avx2"))
    GTEST_SKIP() << "the stored kernel needs AVX2";
  expectSix(CompiledKernel(Bundle(VERSION1), "lifted", cpu));

  const Bundle bundle(VERSION1);
  const lw_bundle *handle = bundle.get();
  const lw_compile_options options{
      .struct_size = sizeof options, .bundles = &handle, .bundle_count = 1, .bundles_only = 1};
  lw_kernel *kernel = nullptr;
  ASSERT_EQ(lw_compile(lifted, cpu, &options, &kernel), LW_OK) << lw_last_error();
  expectSix(CompiledKernel(kernel));
}

TEST(Version1, HoldsAHopperKernelWhoseFormulasAreUnderstood) {
  const Bundle bundle(VERSION1);
  Card hopper({"sm_90a", "sm_80"});
  const auto found = findBySpec({bundle.get()}, parseSpec(lifted, ""), {}, hopper);
  ASSERT_TRUE(found);
  EXPECT_EQ(found->target, "sm_90a");
  const BundleEntry &entry = bundle.get()->entries.at(1);
  EXPECT_EQ(entry.artifact, found);
  EXPECT_EQ(entry.names, std::vector<std::string>{"lifted"});
  EXPECT_TRUE(found->variants.at(0).kernels.at(0).code.starts_with("\177ELF"));
  EXPECT_NO_THROW(Executable(found, hopper));
}

TEST(Bundle, RefusesDamage) {
  const std::string bytes = storedBytes();
  const auto flipped = [&](size_t at) {
    std::string copy = bytes;
    copy[at] ^= 3;
    return copy;
  };
  EXPECT_REFUSED(readBundle(flipped(0)), "not a Lanewise bundle");
  EXPECT_REFUSED(readBundle(flipped(8)), "version 2");
  EXPECT_REFUSED(readBundle(flipped(bytes.size() / 2)), "checksum");
  EXPECT_REFUSED(readBundle(bytes.substr(0, bytes.size() - 1)), "cut off");
  EXPECT_REFUSED(Bundle("/nowhere.lwb"), "'/nowhere.lwb': No such file");
  EXPECT_REFUSED(Bundle("/dev/zero"), "not a regular file");
}

/// A file of empty kernels for one spec, each for a target and an architecture.
lw_bundle bundleOf(const std::string &spec,
                   const std::vector<std::pair<std::string, std::string>> &targets) {
  std::vector<BundleEntry> entries;
  entries.reserve(targets.size());
  for (const auto &[target, architecture] : targets)
    entries.push_back({{},
                       {spec, {}, architecture},
                       std::make_shared<Artifact>(Artifact{target, {}, {{.name = architecture}}})});
  const std::string path =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name() + ".lwb";
  std::ofstream(path, std::ios::binary) << writeBundle(entries);
  lw_bundle bundle = *Bundle(path).get();
  std::filesystem::remove(path);
  return bundle;
}

std::string chosen(const lw_bundle &bundle, const Device &device) {
  const auto found = findBySpec({&bundle}, parseSpec(lifted, ""), {}, device);
  return found ? found->variants[0].name : "none";
}

// The stored text lacks most keys, as it would if a later release had added them.
TEST(Bundle, GivesACardTheBestTargetThatItRuns) {
  const lw_bundle both = bundleOf(lifted, {{"sm_80", "ampere"}, {"sm_90a", "hopper"}});
  EXPECT_EQ(chosen(both, Card({"sm_90a", "sm_80"})), "hopper");
  EXPECT_EQ(chosen(both, Card({"sm_80"})), "ampere");
  EXPECT_EQ(chosen(bundleOf(lifted, {{"sm_80", "ampere"}}), Card({"sm_90a", "sm_80"})), "ampere");
  EXPECT_EQ(chosen(bundleOf(lifted, {{"sm_90a", "hopper"}}), Card({"sm_80"})), "none");
  const Card blackwell({"sm_120", "sm_89", "sm_86", "sm_80"});
  EXPECT_EQ(chosen(bundleOf(lifted, {{"sm_80", "any"}, {"sm_86", "near"}}), blackwell), "near");
  EXPECT_EQ(chosen(bundleOf(lifted, {{"sm_120", "own"}, {"sm_89", "near"}}), blackwell), "own");
  EXPECT_FALSE(findBySpec({&both}, parseSpec(lifted, ""), {{"rows", 64}}, Card({"sm_80"})));
}

TEST(Bundle, GivesTheCpuOnlyInstructionsThatItHas) {
  const Device &host = Device::get(cpu);
  const lw_bundle all =
      bundleOf(lifted, {{"cpu", "x86-64"}, {"cpu", "x86-64-v3"}, {"cpu", "x86-64-v9"}});
  EXPECT_EQ(chosen(all, host), __builtin_cpu_supports("avx2") ? "x86-64-v3" : "x86-64");
  setenv("LANEWISE_CPU_ISA", "sse2", 1);
  EXPECT_EQ(chosen(all, host), "x86-64");
  EXPECT_REFUSED(CompiledKernel(Bundle(VERSION1), "lifted", cpu), "'lifted' for cpu (cpu-sse2)");
  unsetenv("LANEWISE_CPU_ISA");
}

TEST(Bundle, OpensWithASpecFromALaterRelease) {
  EXPECT_EQ(chosen(bundleOf(R"({"op": "later"})", {{"sm_80", ""}}), Card({"sm_80"})), "none");
}

TEST(Bundle, AMissSaysWhatIsThere) {
  EXPECT_REFUSED(CompiledKernel(Bundle(VERSION1), "lfited", cpu), "no bundle has 'lfited' for cpu");
  EXPECT_REFUSED(CompiledKernel(Bundle(VERSION1), "lfited", cpu), "sm_90a 'lifted' {");
}

TEST(Bundle, OptionsOfTheFirstReleaseEndBeforeTheNewFields) {
  lw_compile_options options{.struct_size = 32, .origin = "old", .bundle_count = 9};
  lw_kernel *kernel = nullptr;
  EXPECT_EQ(lw_compile("{}", cpu, &options, &kernel), LW_BAD_INPUT);
  EXPECT_TRUE(std::string(lw_last_error()).starts_with("old:")) << lw_last_error();
  const int64_t before = Cache::global().compileCount();
  options = {.struct_size = sizeof options, .bundles_only = 1};
  EXPECT_EQ(lw_compile(lifted, cpu, &options, &kernel), LW_BAD_INPUT);
  EXPECT_EQ(Cache::global().compileCount(), before);
}

} // namespace
} // namespace lanewise
