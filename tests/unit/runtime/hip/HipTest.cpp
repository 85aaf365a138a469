#include "runtime/Artifact/Serialise.h"
#include "runtime/Devices/Gpu/Modules.h"
#include "runtime/Devices/Hip/Runtime.h"
#include "runtime/Launch/Executable.h"
#include "tests/unit/runtime/Support.h"
#include "tests/unit/runtime/hip/MockHip.h"

#include <bit>

namespace lanewise::test {
namespace {

static_assert(sizeof(hip::Properties) == 1472);

using Triple = std::array<unsigned, 3>;

Artifact artifactOf(const std::string &code) {
  const Kernel kernel{.name = "entry",
                      .format = CodeFormat::AmdCodeObject,
                      .code = code,
                      .grid = "x.size[0] * cores",
                      .threads = 256,
                      .sharedBytes = 60000,
                      .args = {WordArg{"gain.value"}, WordArg{"x.address"}}};
  return {"gfx942", {{{"x", DType::BF16, 1}}, {{"gain", 0.5}}, {}}, {{.kernels = {kernel}}}};
}

Executable load(const Artifact &artifact, const char *device = "hip") {
  return {std::make_shared<Artifact>(artifact), Device::get(device)};
}

Executable load(const std::string &code, const char *device = "hip") {
  return load(artifactOf(code), device);
}

void launch(const Executable &kernel, DLDevice card, int64_t size = 1, void *stream = nullptr) {
  const Tensor x(0x7f0000000000, DType::BF16, {size}, {}, card);
  kernel.launch(Arguments().tensor("x", x).stream(stream).view());
}

TEST(HipDeathTest, HasNoGpuWhereHipFindsNone) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto start = [] {
    mockHip().cards = 0;
    const bool refused = fails([] { Device::get("hip"); }, "no GPU: AMD's HIP runtime did not");
    std::exit(refused && Device::preferred().id().device_type != kDLROCM ? 0 : 1);
  };
  EXPECT_EXIT(start(), testing::ExitedWithCode(0), "");
}

TEST(Hip, PassesAStoredKernelsLaunchToHip) {
  int stream = 0;
  launch(load(deserialise(serialise(artifactOf("code"), "key"), "key")), {kDLROCM, 0}, 2, &stream);
  EXPECT_EQ(mockHip().grid, (Triple{608, 1, 1}));
  EXPECT_EQ(mockHip().block, (Triple{256, 1, 1}));
  EXPECT_EQ(mockHip().sharedBytes, 0U);
  EXPECT_EQ(mockHip().stream, &stream);
  EXPECT_EQ(std::bit_cast<float>(mockHip().first), 0.5F);
  EXPECT_EQ(mockHip().last, 0x7f0000000000U);
}

TEST(Hip, LoadsOnceForEachCardAndRestoresTheCurrentOne) {
  const int before = mockHip().modulesLoaded;
  mockHip().current = 2;
  {
    const Executable kernel = load("code that is too long to live inside a string");
    for (const int card : {0, 1, 1, 0}) {
      launch(kernel, {kDLROCM, card});
      EXPECT_EQ(mockHip().launchCard, card);
      EXPECT_EQ(mockHip().grid[0], card == 0 ? 304U : 228U);
    }
  }
  EXPECT_EQ(mockHip().image, "code that is too long to live inside a string");
  load(std::string(mockHip().image));
  EXPECT_EQ(mockHip().modulesLoaded, before + 2);
  EXPECT_EQ(std::exchange(mockHip().current, 0), 2);
}

TEST(Hip, CapturesAFirstLaunchInAGraph) {
  {
    const std::unique_ptr<Stream> stream = Device::get("hip").newStream();
    const int before = mockHip().launches;
    const Stream::Work replay =
        stream->capture([&] { launch(load("captured code"), {kDLROCM, 0}, 1, stream->handle()); });
    EXPECT_EQ(mockHip().launches, before);
    replay();
    replay();
    EXPECT_EQ(mockHip().launches, before + 2);
    EXPECT_TRUE(fails([&] { stream->capture([] { load("bad"); }); }, "mock", Error::Kind::Device));
  }
  EXPECT_FALSE(mockHip().capturing);
  EXPECT_EQ(mockHip().captureMode, 0);
  EXPECT_EQ(mockHip().liveHandles, 0);
}

TEST(Hip, NamesItsCardsAndTheirTarget) {
  EXPECT_EQ(Device::get("hip:1").name(), "Mock 1");
  EXPECT_EQ(Device::get("hip:1").driverVersion(), "HIP 6.2");
  EXPECT_EQ(describe(Device::get({kDLROCM, 1}, "gfx942").id()), "hip:1");
  EXPECT_EQ(Device::get("hip").target(), "gfx942");
  EXPECT_NE(Device::preferred().target(), "cpu");
  EXPECT_TRUE(
      fails([] { (void)Device::get("hip:2").target(); }, "hip:2 (Mock 2) is a gfx90a, but"));
  EXPECT_TRUE(fails([] { Device::get("hip", "sm_80"); }, "cannot run the target 'sm_80'"));
  EXPECT_TRUE(fails([] { Device::get("hip:3"); }, "no GPU hip:3: HIP reports 3"));
  EXPECT_TRUE(fails([] { Device::get("hip:-1"); }, "no GPU hip:-1"));
  EXPECT_TRUE(fails([] { Device::get("hip:"); }, "unknown device 'hip:'"));
}

TEST(Hip, NamesEachFailure) {
  const Executable kernel = load("code");
  EXPECT_TRUE(fails([] { load("code", "hip:2"); }, "gfx942, which hip:2 (Mock 2) cannot run"));
  EXPECT_TRUE(fails([] { load("code", "cpu"); }, "the kernel is for gfx942"));
  EXPECT_TRUE(fails([&] { launch(kernel, {kDLROCM, 2}); }, "hip:2 (Mock 2) cannot run"));
  EXPECT_TRUE(fails([&] { launch(kernel, {kDLCUDA, 0}); }, "cuda:0, but the kernel is for hip:0"));
  EXPECT_TRUE(fails([&] { launch(kernel, {kDLROCM, 0}, 60000); }, "fewer than 2^32 threads"));
  Artifact cubin = artifactOf("code");
  cubin.variants[0].kernels[0].format = CodeFormat::Cubin;
  EXPECT_TRUE(fails([&] { load(cubin); }, "not code for an AMD GPU"));

  constexpr Error::Kind device = Error::Kind::Device;
  EXPECT_TRUE(fails([] { load("bad"); }, "kernel 'entry': mock failure (hipErrorMock)", device));
  mockHip().launchResult = hipLaunchFailure;
  EXPECT_TRUE(fails([&] { launch(kernel, {kDLROCM, 1}); }, "hipModuleLaunchKernel failed", device));
  mockHip().launchResult = 0;
  EXPECT_EQ(mockHip().current, 0);
  EXPECT_EQ(mockHip().lastError, 0);
}

TEST(Hip, MovesMemoryAndFreesWhatItMakes) {
  {
    Device &device = Device::get("hip:1");
    const std::shared_ptr<void> from = device.allocate(4), to = device.allocate(4);
    const std::unique_ptr<Stream> stream = device.newStream();
    std::string text = "wxyz";
    device.upload(from.get(), text.data(), 4);
    device.fill(to.get(), '.', 4);
    EXPECT_DOUBLE_EQ(stream->time([&] { stream->copy(to.get(), from.get(), 3); }), 2e-3);
    device.download(text.data(), to.get(), 4);
    EXPECT_EQ(text, "wxy.");
  }
  EXPECT_EQ(mockHip().liveHandles, 0);
  EXPECT_EQ(mockHip().current, 0);
}

TEST(Hip, UnloadsOnlyCodeThatHasEndedAndThatNoGraphHolds) {
  int stream = 0, serial = 0;
  const auto unloadsOfChurn = [&] {
    const int before = mockHip().modulesUnloaded;
    for (size_t i = 0; i < 2 * gpu::Modules::spare; ++i)
      launch(load("passing code " + std::to_string(++serial)), {kDLROCM, 0}, 1, &stream);
    return mockHip().modulesUnloaded - before;
  };
  unloadsOfChurn();
  mockHip().busy = true;
  EXPECT_EQ(unloadsOfChurn(), 0);
  EXPECT_EQ(mockHip().lastError, 0);
  mockHip().busy = false;
  EXPECT_EQ(unloadsOfChurn(), 4 * gpu::Modules::spare);
  mockHip().capturing = true;
  unloadsOfChurn();
  mockHip().capturing = false;
  EXPECT_LE(unloadsOfChurn(), 2 * gpu::Modules::spare + 2);
}

} // namespace
} // namespace lanewise::test
