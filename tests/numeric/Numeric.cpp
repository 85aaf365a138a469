#include "tests/numeric/Numeric.h"

#include "tools/harness/Launch.h"
#include "tools/harness/Operation.h"
#include "tools/harness/Random.h"

namespace lanewise::numeric {
namespace {

constexpr uint64_t seed = 1;

std::string describe(const Case &call) {
  std::string text = call.json;
  for (const auto &[name, tensor] : call.tensors)
    text += "\n  " + name + ": shape " + reference::toString(tensor.shape) + ", strides " +
            reference::toString(tensor.strides);
  return text;
}

} // namespace

std::string specOf(const std::string &dtype, int headDim, const std::string &keys) {
  return R"({"op": "attention", "dtype": ")" + dtype + R"(", "head_dim": )" +
         std::to_string(headDim) + (keys.empty() ? "" : ", " + keys) + "}";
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
  for (const char *name : {"k", "v"}) {
    HostTensor part = tensors.at(name);
    size_t tokenAxis = spec.layout == Layout::Bhsd ? 2 : 1;
    part.data = part.at({b}) + begin * part.strides[tokenAxis] * bytesOf(part.dtype);
    part.shape[0] = 1;
    part.shape[tokenAxis] = std::max<int64_t>(end - begin, 0);
    part.poison();
  }
}

void NumericTest::SetUp() {
  if (onGpu() && Device::preferred().id().device_type == kDLCPU)
    GTEST_SKIP() << "there is no GPU that Lanewise has a target for";
  device = &Device::get(GetParam().device);
}

std::string NumericTest::sharpSpec(const std::string &keys) {
  return specOf(onGpu() ? "f16" : "f32", 64, keys);
}

void NumericTest::launch(const Case &call) {
  std::vector<std::string> outputs = harness::outputNames(call.spec, call.tensors);
  for (const std::string &name : outputs)
    call.tensors.at(name).poison();
  harness::runOnce(CompiledKernel(call.json, device->id()), *device, call.tensors, call.scalars);
  for (const std::string &name : outputs)
    if (std::optional<int64_t> byte = call.tensors.at(name).firstStrayByte())
      ADD_FAILURE() << "byte " << *byte << " from the start of " << name
                    << " is outside the tensor, but was written\n"
                    << describe(call);
}

reference::CheckReport NumericTest::expectOutputsMatch(const Case &call) {
  launch(call);
  reference::CheckReport report =
      reference::check({call.spec, harness::viewsOf(call.tensors), call.scalars});
  for (const std::string &mismatch : report.mismatches)
    ADD_FAILURE() << mismatch << '\n' << describe(call);
  return report;
}

reference::CheckReport NumericTest::expectMatch(const Case &call) {
  reference::CheckReport report = expectOutputsMatch(call);
  for (const std::string &fault : report.inputFaults)
    ADD_FAILURE() << "the test's inputs are at fault: " << fault << '\n' << describe(call);
  return report;
}

void NumericTest::expectMatchAtRaggedShapes(const std::string &json) {
  for (auto [qLen, kvLen] : {std::pair{256, 256}, {1, 333}, {131, 449}, {211, 67}})
    expectMatch({json, {2, 4, 2, qLen, kvLen}});
}

void expectAll(const HostTensor &tensor, double value) {
  ASSERT_EQ(tensor.strides, harness::denseStrides(tensor.shape));
  for (int64_t i = 0; i < tensor.count(); ++i)
    ASSERT_EQ(reference::loadReal(tensor.dtype, tensor.data + i * bytesOf(tensor.dtype)), value)
        << "at element " << i << " of " << reference::toString(tensor.shape);
}

std::vector<Param> bothDevices() { return {{"cpu"}, {"cuda"}}; }

std::string nameOf(const testing::TestParamInfo<Param> &info) {
  return info.param.device + (info.param.label.empty() ? "" : "_" + info.param.label);
}

} // namespace lanewise::numeric
