#include "tests/numeric/State.h"

#include "templates/Kit/Target.h"
#include "tests/simulator/Devices.h"

#include "tools/reference/Philox.h"

namespace lanewise::numeric {

std::string stateSpec(const std::string &dtype, const std::string &stateDType, int dim, int dstate,
                      const std::string &keys) {
  return R"({"op": "state_update", "dtype": ")" + dtype + R"(", "state_dtype": ")" + stateDType +
         R"(", "dim": )" + std::to_string(dim) + R"(, "dstate": )" + std::to_string(dstate) + keys +
         "}";
}

std::string raggedStateSpec(const std::string &stateDType, const std::string &keys) {
  return stateSpec("f32", stateDType, 50, 24, andSoftplus + keys);
}

std::string withAlgorithm(const std::string &json, const std::string &algorithm) {
  return R"({"algorithm": ")" + algorithm + R"(", )" + json.substr(1);
}

std::vector<std::string> algorithmsOf(const Param &param) {
  const Target *target = findTarget(simulator::targetOfDevice(param.device));
  if (param.device == "cuda" || (target && target->tma))
    return {"simple", "vertical", "horizontal"};
  return {"simple"};
}

std::vector<Param> allAlgorithms() {
  std::vector<Param> params;
  for (const Param &param : allDevices())
    for (const std::string &algorithm : algorithmsOf(param))
      params.push_back({param.device, algorithm, algorithm});
  return params;
}

Case stateCase(const std::string &json, int64_t batch, const StateShape &state) {
  return {json, {.batch = batch, .own = state}};
}

Case moddedCase(const std::string &json, int64_t batch, const StateShape &state) {
  Case call = stateCase(json, batch, state);
  call["limit"].generate([](const Dims &, int64_t h) { return 0.05 * double(1 + h * h); });
  return call;
}

void makeExact(Case &call) {
  call["state"].fill(0);
  call["dt"].fill(32);
}

void expectPhiloxBits(const Case &call, int64_t firstOffset) {
  const HostTensor &state = call.tensors.at("state"), &x = call.tensors.at("x");
  const HostTensor &input = call.tensors.at("B");
  const int64_t seed = call.tensors.at("rand_seed").integer({0});
  for (int64_t b = 0; b < x.shape[0]; ++b) {
    const int64_t slot = call.tensors.at("state_batch_indices").integer({b});
    const HostTensor written = slice(state, 0, slot, slot + 1), expected(DType::F16, written.shape);
    expected.generate([&](const Dims &index, int64_t) {
      const int64_t h = index[1], d = index[2], n = index[3];
      const int64_t offset = firstOffset + (state.at({slot, h, d, n}) - state.data) / 2;
      return reference::roundStochastically(
          float(32 * x.get({b, h, d}) * input.get({b, 0, n})),
          reference::roundingWord(seed, offset, n, int(call.spec[ssm::philoxRounds])));
    });
    expectEqualBits(written, expected);
  }
}

} // namespace lanewise::numeric
