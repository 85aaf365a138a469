#include "runtime/Cache/PrivateFiles.h"
#include "runtime/Devices/Cpu/HostObject.h"
#include "runtime/Devices/Cpu/ThreadPool.h"
#include "runtime/Launch/Executable.h"
#include "tests/unit/runtime/Support.h"

#include <numeric>
#include <sys/wait.h>

namespace lanewise::test {
namespace {

constexpr int64_t rows = 37, width = 64;

std::string hostKernel(const std::string &calls) {
  return readRegularFile(HOST_KERNELS "/" + calls + ".o");
}

Executable scaler(const std::string &calls = "plt") {
  const Kernel kernel{.name = "scale",
                      .format = CodeFormat::HostObject,
                      .code = hostKernel(calls),
                      .grid = "x.size[0]",
                      .sharedBytes = width * 8,
                      .args = {WordArg{"x.address"}, WordArg{"out.address"}, WordArg{"x.size[1]"},
                               WordArg{"shift.value"}}};
  const Artifact artifact{
      .target = "cpu",
      .signature = {.tensors = {{"x", DType::I64, 2},
                                {"out", DType::I64, 2, false, true},
                                {"flags", DType::Bool, 1, true}},
                    .scalars = {{"shift", int64_t{100}}, {"gain", 1.0}},
                    .checks = {{"x", "x.size[1] <= 64", "is too wide"}}},
      .variants = {{"odd", "", "flags.address % 2 == 1", "flags.size[0] * 3", {kernel}},
                   {"flagged", "", "flags.given", "flags.size[0]", {kernel}},
                   {"plain", "", "1", "0", {kernel}}}};
  return {std::make_shared<Artifact>(artifact), Device::get("cpu")};
}

struct Call {
  Call() {
    std::iota(xData.begin(), xData.end(), 0);
    arguments.tensor("x", x).tensor("out", out);
  }

  [[nodiscard]] bool isRight(int64_t shift = 100) const {
    constexpr std::array primes = {2, 3, 5, 7};
    for (int64_t i = 0; i < rows * width; ++i)
      if (outData[i] != i * primes[i / width % 4] + shift)
        return false;
    return true;
  }

  std::vector<int64_t> xData = std::vector<int64_t>(rows * width), outData = xData;
  Tensor x{reinterpret_cast<uintptr_t>(xData.data()), DType::I64, {rows, width}};
  Tensor out{reinterpret_cast<uintptr_t>(outData.data()), DType::I64, {rows, width}, {width, 1}};
  Arguments arguments;
};

TEST(Launch, RunsEveryBlock) {
  for (const char *calls : {"plt", "no-plt"}) {
    const Executable kernel = scaler(calls);
    Call call;
    kernel.launch(call.arguments.view());
    EXPECT_TRUE(call.isRight());
    kernel.launch(call.arguments.scalar("shift", -5).view());
    EXPECT_TRUE(call.isRight(-5));
  }
}

TEST(Launch, AddsTheByteOffset) {
  Call call;
  call.x.data = static_cast<char *>(call.x.data) - 3;
  call.x.byte_offset = 3;
  scaler().launch(call.arguments.view());
  EXPECT_TRUE(call.isRight());
}

TEST(Launch, TakesEmptyTensorsWithAnyStridesAndNoData) {
  Call call;
  call.x = {0, DType::I64, {0, width}};
  call.out = {0, DType::I64, {0, width}, {0, 0}};
  EXPECT_NO_THROW(scaler().launch(call.arguments.view()));
}

TEST(Launch, NamesTheArgumentAtFault) {
  const std::vector<std::pair<std::function<void(Call &)>, std::string>> cases = {
      {[](Call &c) { c.arguments.tensor("y", c.x); },
       "unknown tensor 'y'; the kernel takes x, out, flags"},
      {[](Call &c) { c.arguments.tensor("x", c.x); }, "tensor 'x' is given twice"},
      {[](Call &c) { c.arguments.tensor(nullptr, c.x); }, "a tensor has a null name"},
      {[](Call &c) { c.arguments = Arguments().tensor("x", c.x); }, "tensor 'out' is missing"},
      {[](Call &c) { c.out.dtype = toDLPack(DType::F32); },
       "tensor 'out' must have dtype i64; it is f32 with shape [37, 64] and strides [64, 1]"},
      {[](Call &c) { c.x.dtype.lanes = 4; }, "and 4 lanes"},
      {[](Call &c) { c.x.ndim = -1; }, "'x' must have rank 2"},
      {[](Call &c) { c.x.shape = nullptr; }, "'x' has a null shape"},
      {[](Call &c) { c.x.shape[0] = -1; }, "'x' has a negative size"},
      {[](Call &c) { c.x.shape[0] = INT64_MAX; }, "'x' is too large to address"},
      {[](Call &c) { c.out.strides[0] = INT64_MIN; }, "'out' is too large to address"},
      {[](Call &c) { c.x.data = nullptr; }, "'x' has a null data pointer"},
      {[](Call &c) { c.x.byte_offset = 4; }, "'x' must start at a multiple of its element size"},
      {[](Call &c) { c.x.device = {kDLCUDA, 1}; }, "'x' is on cuda:1, but the kernel is for cpu"},
      {[](Call &c) { c.x.shape[1] = 65; }, "'x' is too wide; it is i64 with shape [37, 65]"},
      {[](Call &c) { c.out.strides[0] = 0; }, "'out' is written, so its elements must not overlap"},
      {[](Call &c) { c.out.strides[0] = width - 1; }, "its elements must not overlap"},
      {[](Call &c) { c.out.data = c.x.data; }, "'out' is written, so it must not overlap 'x'"},
      {[](Call &c) { c.out.data = &c.xData.back(); }, "must not overlap 'x'"},
      {[](Call &c) { c.arguments.scalar("shfit", 1); }, "unknown scalar 'shfit'"},
      {[](Call &c) { c.arguments.scalar("gain", 1).scalar("gain", 2); }, "'gain' is given twice"},
      {[](Call &c) { c.arguments.scalar("shift", 1.5); }, "'shift' is an integer"},
      {[](Call &c) { c.arguments.scalar("gain", 1e300); }, "'gain' is too large"}};
  const Executable kernel = scaler();
  for (const auto &[spoil, message] : cases) {
    kernel.launch(Call().arguments.view()); // What this leaves behind must hide no fault.
    Call call;
    spoil(call);
    EXPECT_TRUE(fails([&] { kernel.launch(call.arguments.view()); }, message));
    EXPECT_EQ(call.outData, std::vector<int64_t>(rows * width)) << message;
  }
}

TEST(Launch, AllowsViewsThatInterleave) {
  Call call;
  call.x = {4096, DType::I64, {rows, width}, {2 * width, 1}};
  call.out = {4096 + 8 * width, DType::I64, {rows, width}, {2 * width, 1}};
  EXPECT_EQ(scaler().variantFor(call.arguments.view()).name, "plain");
}

TEST(Launch, ChoosesAVariantAndChecksItsWorkspace) {
  const Executable kernel = scaler();
  Call call;
  Tensor flags(0, DType::U8, {100});
  call.arguments.tensor("flags", flags);
  EXPECT_EQ(kernel.workspaceSize(call.arguments.view()), 300U) << "the address may turn out odd";
  flags = {4097, DType::Bool, {100}};
  EXPECT_EQ(kernel.variantFor(call.arguments.view()).name, "odd");
  flags = {4096, DType::Bool, {100}};
  EXPECT_EQ(kernel.variantFor(call.arguments.view()).name, "flagged");

  const std::shared_ptr<void> memory = Device::get("cpu").allocate(200);
  auto *start = static_cast<char *>(memory.get());
  const auto launch = [&](void *address, size_t bytes) {
    kernel.launch(call.arguments.workspace(address, bytes).view());
  };
  EXPECT_TRUE(fails([&] { launch(nullptr, 100); }, "has 0 bytes, but this launch needs 100"));
  EXPECT_TRUE(fails([&] { launch(start, 99); }, "has 99 bytes"));
  EXPECT_TRUE(fails([&] { launch(start + 16, 100); }, "multiple of 256"));
  launch(start, 100);
  EXPECT_TRUE(call.isRight());
}

TEST(Launch, RefusesAnAbsurdRankAtOnce) {
  const auto artifact =
      std::make_shared<Artifact>("cpu", Signature{{{"x", DType::I64, INT32_MAX}}});
  EXPECT_TRUE(fails([&] { Executable(artifact, Device::get("cpu")); }, "'x' has too many axes"));
}

TEST(Launch, ServesSeveralThreadsAndAForkedChild) {
  const Executable kernel = scaler();
  const auto launchesRightly = [&](int shift) {
    Call call;
    kernel.launch(call.arguments.scalar("shift", shift).view());
    return call.isRight(shift);
  };
  std::vector<std::jthread> callers(4);
  for (std::jthread &caller : callers)
    caller = std::jthread([&] {
      for (int shift = 0; shift < 50; ++shift)
        EXPECT_TRUE(launchesRightly(shift));
    });
  callers.clear();
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(launchesRightly(1) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, RunsBlocksAtOnceEachWithItsOwnScratch) {
  static std::atomic<int> arrived;
  static std::array<uintptr_t, 4> scratches;
  const auto entry = [](const uint64_t *, int32_t block, int32_t blocks, void *scratch) {
    scratches.at(block) = reinterpret_cast<uintptr_t>(scratch);
    for (++arrived; arrived < blocks;)
      std::this_thread::yield();
  };
  ThreadPool pool(4);
  for (const size_t bytes : {100, 5000}) {
    arrived = 0;
    pool.run({entry, nullptr, 4, bytes});
    std::ranges::sort(scratches);
    for (size_t i = 1; i < scratches.size(); ++i) {
      EXPECT_EQ(scratches[i] % 64, 0U);
      EXPECT_GE(scratches[i] - scratches[i - 1], bytes);
    }
  }
}

TEST(ThreadPool, ReadsItsSizeFromTheEnvironment) {
  setenv("LANEWISE_NUM_THREADS", "3", 1);
  EXPECT_EQ(ThreadPool::defaultSize(), 3);
  for (const char *bad : {"0", "-1", "3x", "99999999999"}) {
    setenv("LANEWISE_NUM_THREADS", bad, 1);
    EXPECT_TRUE(fails(ThreadPool::defaultSize, "LANEWISE_NUM_THREADS is"));
  }
  unsetenv("LANEWISE_NUM_THREADS");
}

TEST(HostObject, RefusesWhatItCannotLink) {
  const std::string elf = hostKernel("plt");
  const auto refuses = [](const std::string &bytes, const char *entry, const char *cause) {
    return fails([&] { const HostObject object(bytes, entry); }, cause, Error::Kind::Internal);
  };
  EXPECT_TRUE(refuses(elf, "primes", "no function 'primes'"));
  EXPECT_TRUE(refuses(std::string(100, 'x'), "scale", "not a relocatable"));
  std::string importing = elf;
  EXPECT_TRUE(refuses(importing.replace(elf.find("memcpy"), 6, "printf"), "scale", "'printf'"));
  for (size_t size = 0; size < elf.size(); size += 7)
    EXPECT_TRUE(refuses(elf.substr(0, size), "scale", "cut off"));
}

TEST(HostObject, SurvivesDamageToAnyByte) {
  const std::string elf = hostKernel("no-plt");
  int refused = 0;
  for (size_t i = 0; i < elf.size(); ++i) {
    std::string damaged = elf;
    damaged[i] = static_cast<char>(~damaged[i]);
    if (fails([&] { const HostObject object(damaged, "scale"); }, "", Error::Kind::Internal))
      ++refused;
  }
  EXPECT_GT(refused, 100);
}

TEST(Device, RefusesOneThatDoesNotExist) {
  EXPECT_TRUE(fails([] { Device::get("cuda:x"); }, "unknown device 'cuda:x'"));
  EXPECT_TRUE(fails([] { Device::get("cuda:9999"); }, "no GPU"));
  EXPECT_TRUE(fails([] { Device::get({kDLMetal, 0}); }, "DLPack type 8"));
}

} // namespace
} // namespace lanewise::test
