#include "tools/ops/AttentionBackward/Forward.h"

#include "tools/harness/Launch.h"
#include "tools/reference/Attention.h"
#include "tools/reference/Parallel.h"

#include <nlohmann/json.hpp>

namespace lanewise::harness {
namespace {

void attendByReference(const reference::Call &call) {
  const reference::Mod mask = reference::parseMask(call.spec),
                       score = reference::parseScore(call.spec);
  const DType dtype = call.spec[key::dtype];
  reference::parallelFor(call.batch * call.qHeads, [&](int64_t i) {
    reference::Row row = call.sequence(i / call.qHeads);
    row.h = i % call.qHeads;
    const reference::Sequence sequence(call, row);
    reference::RowAttention attention(call.spec, call.tensors, mask, score);
    for (; row.q < row.qLen; ++row.q) {
      const reference::RowResult result = attention.attend(row, call.query(row), sequence);
      for (size_t d = 0; d < result.out.size(); ++d)
        reference::storeReal(dtype, call.out(row) + d * bytesOf(dtype), result.out[d]);
      reference::storeReal(DType::F32, call.lse(row), result.lse);
    }
  });
}

} // namespace

std::string forwardOf(const Spec &spec) {
  nlohmann::json json = nlohmann::json::parse(normalise(spec));
  json["op"] = "attention";
  json.erase("deterministic");
  json.erase("frozen");
  return json.dump();
}

void runForward(const Spec &spec, const Tensors &tensors, const Scalars &scalars) {
  constexpr double quick = 1 << 28; // Multiply-adds.
  const reference::Call call(spec, viewsOf(tensors), scalars);
  if (call.scoreCount() * (spec[key::headDim] + spec[key::vHeadDim]) <= quick)
    return attendByReference(call);
  Tensors used = tensors;
  std::erase_if(used, [&](const auto &entry) {
    return entry.first.starts_with("d_") && !spec.aux.contains(entry.first);
  });
  Device &device = spec[key::dtype] == DType::F32 ? Device::get("cpu") : Device::preferred();
  runOnce(CompiledKernel(forwardOf(spec), device.id(), spec.origin.c_str()), device, used, scalars);
}

} // namespace lanewise::harness
