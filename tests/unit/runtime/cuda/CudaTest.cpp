#include "runtime/Artifact/CudaTarget.h"
#include "runtime/Devices/Cuda/Driver.h"
#include "runtime/Devices/Gpu/Modules.h"
#include "runtime/Launch/Executable.h"
#include "tests/unit/runtime/Support.h"
#include "tests/unit/runtime/cuda/MockDriver.h"

#include <bit>
#include <cstdlib>

static int allocations = 0;

void *operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace lanewise::test {
namespace {

static_assert(sizeof(cuda::LaunchConfig) == sizeof(CUlaunchConfig) &&
              offsetof(cuda::LaunchConfig, attributeCount) == offsetof(CUlaunchConfig, numAttrs));
static_assert(sizeof(cuda::LaunchAttribute) == sizeof(CUlaunchAttribute) &&
              offsetof(cuda::LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(cuda::EncodedMap) == sizeof(CUtensorMap));
static_assert(cuda::streamNonBlocking == CU_STREAM_NON_BLOCKING &&
              cuda::notCapturing == CU_STREAM_CAPTURE_STATUS_NONE &&
              cuda::eventWithoutTiming == CU_EVENT_DISABLE_TIMING);
static_assert(cuda::mapU8 == CU_TENSOR_MAP_DATA_TYPE_UINT8 &&
              cuda::mapU16 == CU_TENSOR_MAP_DATA_TYPE_UINT16 &&
              cuda::mapI32 == CU_TENSOR_MAP_DATA_TYPE_INT32 &&
              cuda::mapI64 == CU_TENSOR_MAP_DATA_TYPE_INT64 &&
              cuda::mapF16 == CU_TENSOR_MAP_DATA_TYPE_FLOAT16 &&
              cuda::mapF32 == CU_TENSOR_MAP_DATA_TYPE_FLOAT32);

Kernel kernelOf(const std::string &code) {
  const TensorMap map{DType::BF16,
                      "x.address",
                      {"x.size[2]", "x.size[1]", "x.size[0]"},
                      {"x.stride[1] * 2", "x.stride[0] * 2"},
                      {"64", "128", "1"}};
  return {.name = "entry",
          .code = code,
          .grid = "x.size[0] ? cores : 0",
          .threads = 384,
          .sharedBytes = 200000,
          .args = {WordArg{"gain.value"}, map, WordArg{"y.address"}}};
}

Executable load(const std::vector<Kernel> &kernels, const char *target, const char *device) {
  const Artifact artifact{
      target,
      {{{"x", DType::BF16, 3}, {"y", DType::F32, 1, true}}, {{"gain", 0.5}}, {}},
      {{.kernels = kernels}}};
  return {std::make_shared<Artifact>(artifact), Device::get(device)};
}

Executable load(const std::string &code, const char *device = "cuda") {
  return load({kernelOf(code)}, "sm_90a", device);
}

Tensor onCard(int card, std::vector<int64_t> shape, std::vector<int64_t> strides = {}) {
  return {4096, DType::BF16, std::move(shape), std::move(strides), {kDLCUDA, card}};
}

void launch(const Executable &kernel, const Tensor &x) {
  kernel.launch(Arguments().tensor("x", x).view());
}

TEST(Cuda, PassesTheLaunchToTheDriver) {
  const Tensor x = onCard(0, {2, 300, 64}, {40000, 128, 1});
  const Tensor y(0x7f0000000000, DType::F32, {1}, {}, {kDLCUDA, 0});
  int stream = 0;
  load("code").launch(Arguments().tensor("y", y).tensor("x", x).stream(&stream).view());
  const CUlaunchConfig &config = mock().config;
  EXPECT_EQ(std::tuple(config.gridDimX, config.gridDimY, config.gridDimZ),
            std::tuple(132U, 1U, 1U));
  EXPECT_EQ(std::tuple(config.blockDimX, config.blockDimY, config.blockDimZ),
            std::tuple(384U, 1U, 1U));
  EXPECT_EQ(std::tuple(config.sharedMemBytes, mock().sharedLimit), std::tuple(200000U, 200000));
  EXPECT_EQ(static_cast<void *>(config.hStream), &stream);
  EXPECT_EQ(config.numAttrs, 0U);
  EXPECT_EQ(std::bit_cast<float>(mock().first), 0.5F);
  EXPECT_EQ(mock().last, 0x7f0000000000U);
  EXPECT_EQ(mock().map.type, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
  EXPECT_EQ(mock().map.address, x.data);
  EXPECT_EQ(mock().map.sizes, (std::array<cuuint64_t, 3>{64, 300, 2}));
  EXPECT_EQ(mock().map.strides, (std::array<cuuint64_t, 2>{256, 80000}));
  EXPECT_EQ(mock().map.box, (std::array<cuuint32_t, 3>{64, 128, 1}));
}

TEST(Cuda, AllocatesNothingInALaunch) {
  const Executable kernel = load("code");
  const Tensor x = onCard(0, {2, 300, 64});
  Arguments arguments;
  arguments.tensor("x", x).scalar("gain", 2);
  const int before = allocations;
  kernel.launch(arguments.view());
  kernel.launch(arguments.view());
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(std::bit_cast<float>(mock().first), 2.0F);
}

TEST(Cuda, MapsUnitBroadcastAndEmptyAxes) {
  const Executable kernel = load("code");
  launch(kernel, onCard(0, {5, 1, 64}, {0, 3, 1}));
  EXPECT_EQ(mock().map.strides, (std::array<cuuint64_t, 2>{128, 0}));
  launch(kernel, onCard(0, {5, 0, 64}));
  EXPECT_EQ(mock().map.sizes, (std::array<cuuint64_t, 3>{}));
  const int launches = mock().launches;
  launch(kernel, onCard(0, {0, 9, 64}));
  EXPECT_EQ(mock().launches, launches);
}

TEST(Cuda, EncodesAMapAgainOnlyForAnotherShape) {
  const Executable kernel = load("code with its own maps");
  const auto encodings = [&](uintptr_t address, int64_t rows, int64_t stride) {
    const Tensor x(address, DType::BF16, {2, rows, 64}, {40000, stride, 1}, {kDLCUDA, 0});
    mock().mapsEncoded = 0;
    launch(kernel, x);
    EXPECT_EQ(mock().map.address, x.data);
    EXPECT_EQ(mock().map.sizes[1], static_cast<cuuint64_t>(rows));
    EXPECT_EQ(mock().map.strides[0], static_cast<cuuint64_t>(2 * stride));
    return mock().mapsEncoded;
  };
  EXPECT_EQ(encodings(4096, 9, 64), 1);
  EXPECT_EQ(encodings(4096, 9, 64), 0);
  EXPECT_EQ(encodings(8192, 9, 64), 0);
  EXPECT_EQ(encodings(4096, 9, 64), 0);
  EXPECT_EQ(encodings(4096, 8, 64), 1);
  EXPECT_EQ(encodings(4096, 8, 72), 1);

  // An empty or refused map leaves the last good one as it was.
  launch(kernel, onCard(0, {2, 0, 64}));
  for (int twice = 0; twice < 2; ++twice) {
    EXPECT_TRUE(fails([&] { encodings(4096, 8, 65); }, "map of x.address", Error::Kind::Device));
    EXPECT_TRUE(fails([&] { encodings(4098, 8, 72); }, "map of x.address", Error::Kind::Device));
  }
  EXPECT_EQ(encodings(8192, 8, 72), 0);

  mock().replaceResult = CUDA_ERROR_INVALID_VALUE;
  EXPECT_EQ(encodings(16384, 8, 72), 1);
  mock().replaceResult = CUDA_SUCCESS;
}

TEST(Cuda, LoadsOnceForEachCardAndRestoresTheContext) {
  const int before = mock().modulesLoaded;
  mock().contexts = {77};
  const Executable kernel = load("fresh code");
  EXPECT_EQ(mock().modulesLoaded, before + 1);
  for (const int card : {0, 1, 1, 0}) {
    launch(kernel, onCard(card, {1, 8, 64}));
    EXPECT_EQ(mock().launchContext, card + 1);
    EXPECT_EQ(mock().config.gridDimX, card == 0 ? 132U : 114U);
  }
  load("fresh code");
  EXPECT_EQ(mock().modulesLoaded, before + 2);
  EXPECT_EQ(mock().contexts, std::vector<intptr_t>{77});
  mock().contexts.clear();
}

TEST(Cuda, LoadsDuringACaptureAndRestoresTheMode) {
  mock().capturing = true;
  EXPECT_NO_THROW(load("captured code"));
  EXPECT_TRUE(fails([] { load("bad"); }, "line 1", Error::Kind::Device));
  mock().capturing = false;
  EXPECT_EQ(mock().captureMode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

TEST(Cuda, StartsAKernelEarlyOnlyBehindOneOfItsOwnLaunch) {
  const Kernel plain = kernelOf("code");
  Kernel waiting = plain, empty = plain;
  waiting.startsEarly = true;
  empty.grid = "0";
  auto earlyLaunches = [](const std::vector<Kernel> &kernels) {
    mock().earlyLaunches = 0;
    launch(load(kernels, "sm_90a", "cuda"), onCard(0, {1, 8, 64}));
    return mock().earlyLaunches;
  };
  EXPECT_EQ(earlyLaunches({plain, waiting, waiting}), 2);
  EXPECT_EQ(earlyLaunches({plain, empty, waiting}), 1);
  EXPECT_EQ(earlyLaunches({waiting, plain}), 0);
  EXPECT_EQ(earlyLaunches({empty, waiting}), 0);
}

TEST(Cuda, EncodesNoMapForAnEmptyGrid) {
  Kernel empty = kernelOf("code");
  empty.grid = "0";
  EXPECT_NO_THROW(launch(load({empty}, "sm_90a", "cuda"), onCard(0, {1, 8, 63})));
}

TEST(Cuda, PicksTheBestTargetUnlessToldOtherwise) {
  EXPECT_EQ(Device::get("cuda:0").target(), "sm_90a");
  EXPECT_EQ(Device::get("cuda:2").target(), "a100");
  EXPECT_EQ(Device::get({kDLCUDA, 0}, "sm_80").target(), "sm_80");
  EXPECT_TRUE(fails([] { Device::get("cuda:2", "sm_90a"); }, "has compute capability 8.0"));
  EXPECT_TRUE(fails([] { Device::get("cpu", "sm_80"); }, "cannot run the target 'sm_80'"));

  setenv("LANEWISE_CUDA_TARGET", "sm_80", 1);
  EXPECT_EQ(Device::preferred().target(), "sm_80");
  EXPECT_EQ(Device::get("cuda", "sm_90a").target(), "sm_90a");
  EXPECT_NO_THROW(load("code"));
  setenv("LANEWISE_CUDA_TARGET", "sm_75", 1);
  EXPECT_TRUE(fails([] { Device::preferred(); }, "unknown GPU target 'sm_75'"));
  unsetenv("LANEWISE_CUDA_TARGET");
}

TEST(Cuda, GivesEachCardTheTargetsThatItHasTheInstructionsAndTheMemoryFor) {
  const MockCard usual = mock().lastCard;
  for (const auto &[card, best, all] : std::vector<std::tuple<MockCard, std::string, std::string>>{
           {{8, 0, 163}, "a100", "a100 sm_80 "},
           {{8, 6, 99}, "sm_86", "sm_86 sm_80 "},
           {{8, 7, 163}, "a100", "a100 sm_86 sm_80 "},
           {{8, 9, 99}, "sm_89", "sm_89 sm_86 sm_80 "},
           {{9, 0, 227}, "sm_90a", "sm_90a sm_100 sm_120 sm_89 a100 sm_86 sm_80 "},
           {{10, 3, 227}, "sm_100", "sm_100 sm_120 sm_89 a100 sm_86 sm_80 "},
           {{13, 0, 99}, "sm_89", "sm_89 sm_86 sm_80 "},
           {{12, 0, 99}, "sm_120", "sm_120 sm_89 sm_86 sm_80 "}}) {
    mock().lastCard = card;
    std::string runs;
    for (const CudaTarget &target : cudaTargets)
      runs += Device::get("cuda:2").runs(target.name) ? std::string(target.name) + " " : "";
    EXPECT_EQ(runs, all);
    EXPECT_EQ(Device::get("cuda:2").target(), best) << all;
  }
  EXPECT_EQ(Device::get("cuda:2", "sm_120").target(), "sm_120");
  EXPECT_TRUE(fails([] { Device::get("cuda:2", "sm_100"); },
                    "gives a block 99 KiB of shared memory, but sm_100 needs 227"));
  mock().lastCard = {13, 0, 99};
  EXPECT_TRUE(fails([] { Device::get("cuda:2", "sm_120"); }, "but sm_120 needs 9.0 to 12.1"));
  mock().lastCard = {7, 5, 64};
  EXPECT_TRUE(fails([] { static_cast<void>(Device::get("cuda:2").target()); },
                    "capability 7.5, but Lanewise's GPU kernels need 8.0 or later"));
  mock().lastCard = usual;
}

bool isLoaded(const std::string &image) {
  return std::ranges::any_of(mock().modules, [&](const MockModule &module) {
    return module.isLoaded && module.image == image;
  });
}

TEST(Cuda, LoadsPtxWhereTheDriverRefusesTheCubin) {
  const auto run = [](const std::string &cubin, const std::string &ptx, const char *target) {
    Kernel kernel = kernelOf(cubin);
    kernel.ptx = ptx;
    kernel.name = std::string("for ") + target;
    launch(load({kernel}, target, "cuda"), onCard(0, {1, 8, 64}));
    return mock().image;
  };
  constexpr Error::Kind device = Error::Kind::Device;
  for (const char *target : {"sm_80", "sm_90a"}) {
    EXPECT_TRUE(fails([&] { run("foreign cubin", "", target); }, "cannot load", device));
    EXPECT_TRUE(fails([&] { run("foreign cubin", "bad", target); }, "nor its PTX: mock", device));
    EXPECT_EQ(run("native cubin", "ptx", target), "native cubin");
    EXPECT_EQ(run("foreign cubin", "ptx", target), "ptx");
    EXPECT_EQ(run("lazily refused cubin", "ptx", target), "ptx");
  }
  EXPECT_FALSE(isLoaded("lazily refused cubin"));
  EXPECT_EQ(run("foreign cubin", ".version 8.7\n.target sm_120a\n", "sm_120"),
            ".version 8.7\n.target sm_90a\n");
}

TEST(Cuda, RetargetsOnlyPtxThatIsForOneCapability) {
  EXPECT_EQ(retargeted(".version 8.7\n.target sm_120a\n", "sm_121a"),
            ".version 8.8\n.target sm_121a\n");
  EXPECT_EQ(retargeted(".version 8.0\n.target sm_90a\n", "sm_110a"),
            ".version 9.0\n.target sm_110a\n");
  EXPECT_EQ(retargeted(".version 8.0\n.target sm_80\n", "sm_121a"),
            ".version 8.0\n.target sm_80\n");
}

/// Kernels that come and go, on streams whose launches end only when a test says so.
class Unloading : public testing::Test {
protected:
  Unloading() {
    for (CUstream stream : {CUstream{}, first, second})
      mock().streams[stream];
  }

  ~Unloading() override {
    EXPECT_EQ(mock().synchronisations, synchronisations);
    mock().streams.clear();
  }

  static void run(const Executable &kernel, CUstream stream) {
    const Tensor x = onCard(1, {1, 8, 64});
    kernel.launch(Arguments().tensor("x", x).stream(stream).view());
  }

  static void finish(CUstream stream) {
    mock().streams[stream].finished = mock().streams[stream].queued;
  }

  /// Runs and frees more new kernels than are spared.
  static void churn(CUstream stream, bool finishing = true) {
    static int serial = 0;
    for (size_t i = 0; i < gpu::Modules::spare + 4; ++i) {
      run(load("passing code " + std::to_string(++serial), "cuda:1"), stream);
      if (finishing)
        finish(stream);
    }
  }

  CUstream first = reinterpret_cast<CUstream>(0x1000), second = reinterpret_cast<CUstream>(0x2000);
  int synchronisations = mock().synchronisations;
};

TEST_F(Unloading, BoundsTheCodeThatNobodyHolds) {
  const Executable held = load("held code", "cuda:1");
  run(held, nullptr);
  const auto counts = [] {
    churn(nullptr);
    return std::pair(std::ranges::count(mock().modules, true, &MockModule::isLoaded),
                     mock().liveHandles);
  };
  counts();
  const auto before = counts();
  EXPECT_EQ(counts(), before);
  EXPECT_NO_THROW(run(held, nullptr));
}

TEST_F(Unloading, WaitsForEveryStreamThatRanTheCode) {
  for (CUstream stream : {first, second})
    run(load("running code", "cuda:1"), stream);
  churn(first, /*finishing=*/false);
  EXPECT_TRUE(isLoaded("running code"));
  churn(first);
  churn(second, /*finishing=*/false);
  EXPECT_TRUE(isLoaded("running code"));
  churn(second);
  EXPECT_FALSE(isLoaded("running code"));
}

TEST_F(Unloading, WaitsAgainForCodeThatIsAskedForAsItLeaves) {
  run(load("returning code", "cuda:1"), first);
  churn(first, /*finishing=*/false);
  finish(first);
  const int loads = mock().modulesLoaded;
  run(load("returning code", "cuda:1"), first);
  EXPECT_EQ(mock().modulesLoaded, loads);
  churn(first, /*finishing=*/false);
  EXPECT_TRUE(isLoaded("returning code"));
  churn(first);
  EXPECT_FALSE(isLoaded("returning code"));
}

TEST_F(Unloading, KeepsWhatAGraphMayHold) {
  for (const bool capturing : {false, true}) {
    run(load("uncaptured code", "cuda:1"), first);
    mock().capturing = capturing;
    run(load("code in a graph", "cuda:1"), first);
    mock().capturing = false;
  }
  churn(first);
  EXPECT_TRUE(isLoaded("code in a graph"));
  EXPECT_FALSE(isLoaded("uncaptured code"));
}

TEST_F(Unloading, GoesOnDuringACapture) {
  run(load("earlier code", "cuda:1"), first);
  churn(first, /*finishing=*/false);
  finish(first);
  mock().capturing = true;
  run(load("later code", "cuda:1"), second);
  mock().capturing = false;
  EXPECT_FALSE(isLoaded("earlier code"));
}

TEST(Cuda, NamesEachFailure) {
  const Executable kernel = load("code");
  const Tensor x = onCard(0, {1, 8, 64}), y(64, DType::F32, {1}, {}, {kDLCUDA, 1});
  EXPECT_TRUE(fails([] { load("code", "cuda:2"); }, "sm_90a, which cuda:2 (Mock 2) cannot run"));
  EXPECT_TRUE(fails([&] { launch(kernel, onCard(2, {1, 8, 64})); }, "cuda:2 (Mock 2) cannot run"));
  EXPECT_TRUE(fails([&] { launch(kernel, onCard(3, {1, 8, 64})); }, "no GPU cuda:3"));
  EXPECT_TRUE(fails([] { load("code", "cpu"); }, "the kernel is for sm_90a"));
  EXPECT_TRUE(fails([&] { kernel.launch(Arguments().tensor("x", x).tensor("y", y).view()); },
                    "'y' is on cuda:1, but 'x' is on cuda:0"));
  constexpr Error::Kind device = Error::Kind::Device;
  EXPECT_TRUE(fails([] { load("bad"); }, "mock failure (MOCK_ERROR)\nline 1", device));
  EXPECT_TRUE(fails([&] { launch(kernel, onCard(0, {1, 8, 63})); }, "map of x.address", device));
  mock().launchResult = CUDA_ERROR_LAUNCH_FAILED;
  EXPECT_TRUE(fails([&] { launch(kernel, x); }, "cuLaunchKernelEx failed", device));
  mock().launchResult = CUDA_SUCCESS;
  EXPECT_TRUE(mock().contexts.empty());
}

TEST(Cuda, MovesMemoryAndFreesWhatItMakes) {
  const int handles = mock().liveHandles;
  {
    Device &device = Device::preferred();
    EXPECT_EQ(device.name(), "Mock 0");
    EXPECT_EQ(device.driverVersion(), "CUDA 12.8");
    const std::shared_ptr<void> from = device.allocate(4), to = device.allocate(4);
    const std::unique_ptr<Stream> stream = device.newStream();
    std::string text = "abcd";
    device.upload(from.get(), text.data(), 4);
    device.fill(to.get(), '-', 4);
    EXPECT_DOUBLE_EQ(stream->time([&] { stream->copy(to.get(), from.get(), 2); }), 2e-3);
    stream->synchronise();
    device.download(text.data(), to.get(), 4);
    EXPECT_EQ(text, "ab--");

    const int launches = mock().launches;
    stream->capture([] { EXPECT_TRUE(mock().capturing); })();
    EXPECT_EQ(mock().launches, launches + 1);
    EXPECT_TRUE(fails([&] { stream->capture([] { throw badInput("stop"); }); }, "stop"));
    EXPECT_FALSE(mock().capturing);
  }
  EXPECT_EQ(mock().liveHandles, handles);
  EXPECT_TRUE(mock().contexts.empty());
}

} // namespace
} // namespace lanewise::test
