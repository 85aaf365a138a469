#include "tools/harness/Operation.h"

#include "runtime/Error.h"

namespace lanewise::harness {
namespace {

/// The first byte of an output's memory, outside every output's elements, that a launch changed.
std::optional<int64_t> firstStrayWrite(const Names &outputs, const std::string &name,
                                       const Tensors &before, const Tensors &after) {
  const HostTensor &tensor = after.at(name);
  HostTensor was = before.at(name).clone(), is = tensor.clone();
  for (const std::string &output : outputs) {
    if (after.at(output).sharesMemory(tensor)) {
      after.at(output).movedTo(was).poison();
      after.at(output).movedTo(is).poison();
    }
  }
  return is.firstDifference(was);
}

} // namespace

const Operation *findOperation(const OpForm &op) {
#define LANEWISE_OP(name)                                                                          \
  if (op.mnemonic == #name && name::operation)                                                     \
    return &name::operation();
#include "templates/Ops.def"
  return nullptr;
}

const Operation &operationOf(const Spec &spec) {
  if (const Operation *operation = findOperation(*spec.op))
    return *operation;
  throw badInput(spec.origin + ": op " + std::string(spec.op->name) + " has no reference");
}

Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars, uint64_t seed) {
  return operationOf(spec).randomInputs(spec, shape, scalars, seed);
}

void addOutputs(const Spec &spec, Tensors &tensors) { operationOf(spec).addOutputs(spec, tensors); }

Names outputNames(const Spec &spec, const Tensors &tensors) {
  Names names = operationOf(spec).arguments(spec).outputs;
  std::erase_if(names, [&](const std::string &name) { return !tensors.contains(name); });
  return names;
}

Tensors snapshot(const Spec &spec, const Tensors &tensors) {
  return cloneTensors(tensors, outputNames(spec, tensors));
}

reference::CheckReport check(const Spec &spec, const Tensors &before, const Tensors &after,
                             const Scalars &scalars, const reference::CheckOptions &options) {
  reference::CheckReport report = operationOf(spec).check(spec, before, after, scalars, options);
  Names outputs = outputNames(spec, after);
  for (const std::string &name : outputs)
    if (std::optional<int64_t> byte = firstStrayWrite(outputs, name, before, after))
      report.mismatches.push_back("byte " + std::to_string(*byte) + " from the start of " + name +
                                  " is outside the tensor, but was written");
  return report;
}

} // namespace lanewise::harness
