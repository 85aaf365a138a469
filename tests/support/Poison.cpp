#include "tests/support/Poison.h"

#include <algorithm>

namespace lanewise::harness {

void poisonOutputs(const Spec &spec, const Tensors &tensors) {
  ArgumentNames names = operationOf(spec).arguments(spec);
  Names inputs = names.required;
  inputs.insert(inputs.end(), names.optional.begin(), names.optional.end());
  for (const std::string &name : outputNames(spec, tensors)) {
    const HostTensor &output = tensors.at(name);
    if (std::ranges::none_of(inputs, [&](const std::string &input) {
          return tensors.contains(input) && tensors.at(input).data == output.data;
        }))
      output.poison();
  }
}

std::optional<int64_t> firstStrayByte(const HostTensor &tensor) {
  HostTensor copy = tensor.clone();
  copy.poison();
  std::span<std::byte> bytes = copy.memory();
  auto found = std::ranges::find_if(bytes, [](std::byte byte) { return byte != std::byte{0xFF}; });
  if (found == bytes.end())
    return std::nullopt;
  return &*found - copy.data;
}

} // namespace lanewise::harness
