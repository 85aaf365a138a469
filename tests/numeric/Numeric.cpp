#include "tests/numeric/Numeric.h"

#include "tests/simulator/Devices.h"
#include "tests/simulator/Model.h"
#include "tests/support/Poison.h"
#include "tools/harness/Launch.h"
#include "tools/harness/Random.h"

#include <cstdlib>

namespace lanewise::numeric {
namespace {

constexpr uint64_t seed = 1;
/// The public interface takes a GPU's target from here.
constexpr const char *targetVariable = "LANEWISE_CUDA_TARGET";

std::string describe(const Case &call) {
  std::string text = call.json;
  for (const auto &[name, tensor] : call.tensors)
    text += "\n  " + name + ": shape " + reference::toString(tensor.shape) + ", strides " +
            reference::toString(tensor.strides);
  if (!call.shape.kvLens.empty() && call.shape.batch <= 64)
    text += "\n  queries " + reference::toString(call.shape.qLens) + ", keys " +
            reference::toString(call.shape.kvLens);
  return text;
}

std::vector<Param> paramsOf(const std::vector<std::string> &devices) {
  std::vector<Param> params;
  params.reserve(devices.size());
  for (const std::string &device : devices)
    params.push_back({device});
  return params;
}

/// Ends a test from inside a helper.
[[noreturn]] void skip(const char *why) {
  [&] { GTEST_SKIP() << why; }();
  throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, why});
}

} // namespace

std::string specOf(const std::string &dtype, int headDim, const std::string &keys,
                   const std::string &op) {
  return R"({"op": ")" + op + R"(", "dtype": ")" + dtype + R"(", "head_dim": )" +
         std::to_string(headDim) + (keys.empty() ? "" : ", " + keys) + "}";
}

Shape ragged(int64_t qHeads, int64_t kvHeads, const Dims &qLens, const Dims &kvLens) {
  Shape shape = decode(qHeads, kvHeads, std::ranges::max(qLens), kvLens);
  shape.qLens = qLens;
  return shape;
}

Shape decode(int64_t qHeads, int64_t kvHeads, int64_t qLen, const Dims &kvLens) {
  Shape shape{int64_t(kvLens.size()), qHeads, kvHeads, qLen, std::ranges::max(kvLens)};
  shape.kvLens = kvLens;
  return shape;
}

std::vector<std::vector<double>> wildStarts(double total) {
  return {{0, 3, 1, total},
          {-5, 1, 2, total},
          {0, 1, 2, total + 1},
          {least, most, least, most},
          {0, total, 0, total}};
}

Case::Case(std::string json, const Shape &shape)
    : json(std::move(json)), shape(shape), spec(parseSpec(this->json, "spec")),
      tensors(harness::randomInputs(spec, shape, {}, seed)) {
  harness::addOutputs(spec, tensors);
}

void Case::add(const std::string &name, DType dtype, const std::vector<double> &values) {
  tensors[name] = HostTensor(dtype, {int64_t(values.size())});
  tensors[name].generate([&](const Dims &index, int64_t) { return values[index[0]]; });
}

void Case::restride(const std::string &name, const Dims &strides, int64_t offset) {
  HostTensor &tensor = tensors.at(name);
  tensor = HostTensor(tensor.dtype, tensor.shape, strides, offset);
  harness::fillAux(tensor, seed, name);
}

void Case::poisonKeys(int64_t b, int64_t begin, int64_t end) {
  const reference::Call call(spec, harness::viewsOf(tensors), {}, "q");
  for (const char *name : {"k", "v"}) {
    const HostTensor &cache = tensors.at(name);
    for (int64_t head = 0; head < call.kvHeads; ++head)
      for (int64_t kv = begin; kv < end; ++kv)
        std::fill_n(call.slot(cache, b, head, kv), cache.shape.back() * bytesOf(cache.dtype),
                    std::byte{0xFF});
  }
}

void NumericTest::SetUp() {
  if (GetParam().device.starts_with("model"))
    return;
  if (onGpu() && Device::preferred().id().device_type == kDLCPU)
    GTEST_SKIP() << "there is no GPU that Lanewise has a target for";
  if (const char *target = std::getenv(targetVariable))
    savedTarget = target;
  const std::string target = simulator::targetOfDevice(GetParam().device);
  if (!target.empty() && !Device::preferred().runs(target))
    GTEST_SKIP() << "the GPU does not run " << target;
  if (!target.empty())
    setenv(targetVariable, target.c_str(), 1);
  device = &Device::get(onGpu() ? "cuda" : "cpu");
  ASSERT_TRUE(target.empty() || Device::get(device->id()).target() == target);
}

void NumericTest::TearDown() {
  if (savedTarget)
    setenv(targetVariable, savedTarget->c_str(), 1);
  else if (device)
    unsetenv(targetVariable);
}

std::string NumericTest::sharpSpec(const std::string &keys, const std::string &op) {
  return specOf(onGpu() ? "f16" : "f32", 64, keys, op);
}

Device &NumericTest::realDevice() {
  if (!device)
    skip("a model has no driver");
  return *device;
}

bool NumericTest::hasBudget() const {
  const std::string_view suite = testing::UnitTest::GetInstance()->current_test_suite()->name();
  return !device && !suite.starts_with("Small");
}

void NumericTest::afford(const Case &call) {
  // About what a model gets through in a second.
  constexpr double flop = 4e7, bytes = 2e6;
  const char *budget = std::getenv("LANEWISE_MODEL_BUDGET");
  const reference::Work work =
      harness::operationOf(call.spec).work(call.spec, call.tensors, call.scalars);
  spent += 1000 * (work.flop / flop + work.bytes / bytes);
  if (spent > (budget ? std::strtod(budget, nullptr) : 1000))
    skip("too large for a model; LANEWISE_MODEL_BUDGET gives a test more than 1000 ms");
}

void NumericTest::launchUnchecked(const Case &call) {
  harness::poisonOutputs(call.spec, call.tensors);
  if (!device) {
    const std::string target = simulator::targetOfDevice(GetParam().device);
    const bool anyOrder = call.tensors.contains("d_q") && !call.spec[key::deterministic];
    if (hasBudget())
      afford(call);
    else if (!anyOrder)
      return simulator::runInEveryOrder(call.json, target, call.tensors, call.scalars);
    simulator::Model card(target, 3, static_cast<unsigned>(spent));
    return simulator::runOnce(simulator::compileForModel(call.json, {target}), card, call.tensors,
                              call.scalars);
  }
  harness::runOnce(CompiledKernel(call.json, device->id()), *device, call.tensors, call.scalars);
}

void NumericTest::launch(const Case &call) {
  launchUnchecked(call);
  for (const std::string &name : harness::outputNames(call.spec, call.tensors))
    if (std::optional<int64_t> byte = firstStrayByte(call.tensors.at(name)))
      ADD_FAILURE() << "byte " << *byte << " from the start of " << name
                    << " is outside the tensor, but was written\n"
                    << describe(call);
}

reference::CheckReport NumericTest::expectOutputsMatch(const Case &call) {
  harness::poisonOutputs(call.spec, call.tensors);
  const harness::Tensors before = harness::snapshot(call.spec, call.tensors);
  launchUnchecked(call);
  return expectRight(call, before);
}

reference::CheckReport NumericTest::expectMatch(const Random &inputs) {
  constexpr int64_t mostScores = 1 << 15;
  Shape shape = inputs.shape;
  // An odd length stays ragged, and the longer of two stays the longer.
  const auto shorten = [](int64_t &length) { length = length > 16 ? length / 2 | 1 : length; };
  while (hasBudget() && std::max(shape.qLen, shape.kvLen) > 16 &&
         shape.batch * shape.qHeads * std::max<int64_t>(shape.qLen, 8) * shape.kvLen > mostScores) {
    for (int64_t *length : {&shape.qLen, &shape.kvLen})
      shorten(*length);
    for (Dims *lengths : {&shape.qLens, &shape.kvLens})
      std::ranges::for_each(*lengths, shorten);
  }
  return expectSound({inputs.json, shape});
}

reference::CheckReport NumericTest::expectSound(const Case &call) {
  reference::CheckReport report = expectOutputsMatch(call);
  for (const std::string &fault : report.inputFaults)
    ADD_FAILURE() << "the test's inputs are at fault: " << fault << '\n' << describe(call);
  return report;
}

void NumericTest::expectMatchAtRaggedShapes(const std::string &json) {
  for (auto [qLen, kvLen] : {std::pair{256, 256}, {1, 333}, {131, 449}, {211, 67}})
    expectMatch({json, {2, 4, 2, qLen, kvLen}});
}

void NumericTest::expectReplayMatches(const Case &call, const std::function<void()> &change) {
  CompiledKernel kernel(call.json, realDevice().id());
  harness::Launch launch(kernel, *device, call.tensors, call.scalars);
  std::unique_ptr<Stream> stream = device->newStream();
  Stream::Work replay = stream->capture([&] { launch.queue(*stream); });
  replay();
  stream->synchronise();

  change();
  harness::poisonOutputs(call.spec, call.tensors);
  const harness::Tensors before = harness::snapshot(call.spec, call.tensors);
  for (const auto &entry : call.tensors)
    launch.upload(entry.first);
  launch.poisonWorkspace();
  replay();
  stream->synchronise();
  launch.download();
  EXPECT_EQ(expectRight(call, before).inputFaults, std::vector<std::string>());
}

void NumericTest::expectContained(const Case &call, const std::string &tensor) {
  const std::vector<std::string> faults = expectOutputsMatch(call).inputFaults;
  EXPECT_TRUE(std::ranges::any_of(
      faults, [&](const std::string &fault) { return fault.starts_with(tensor); }))
      << "no fault names " << tensor << ": " << testing::PrintToString(faults);
}

void NumericTest::expectCaught(const Case &call, const std::string &tensor) {
  if (onGpu())
    expectContained(call, tensor);
  else
    expectRefused(call, "tensor '" + tensor + "'");
}

void NumericTest::expectRefused(const Case &call, const std::string &cause) {
  const harness::Tensors before = harness::snapshot(call.spec, call.tensors);
  std::optional<CompiledKernel> kernel;
  std::optional<harness::Launch> launch;
  const std::unique_ptr<Stream> stream = realDevice().newStream();
  try {
    kernel.emplace(call.json, device->id());
    launch.emplace(*kernel, *device, call.tensors, call.scalars);
    launch->queue(*stream);
    ADD_FAILURE() << "no error names " << cause << '\n' << call.json;
  } catch (const std::exception &error) {
    EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
  }
  stream->synchronise();
  if (launch)
    launch->download();
  for (const std::string &name : harness::outputNames(call.spec, call.tensors))
    EXPECT_EQ(call.tensors.at(name).firstDifference(before.at(name)), std::nullopt) << name;
}

reference::CheckReport expectRight(const Case &call, const harness::Tensors &before) {
  reference::CheckReport report = harness::check(call.spec, before, call.tensors, call.scalars);
  for (const std::string &mismatch : report.mismatches)
    ADD_FAILURE() << mismatch << '\n' << describe(call);
  return report;
}

std::vector<Param> realDevices() { return paramsOf(simulator::realDeviceNames()); }

std::vector<Param> allDevices() { return paramsOf(simulator::allDeviceNames()); }

std::string nameOf(const testing::TestParamInfo<Param> &info) {
  return info.param.device + (info.param.label.empty() ? "" : "_" + info.param.label);
}

} // namespace lanewise::numeric
