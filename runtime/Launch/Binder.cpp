#include "runtime/Launch/Binder.h"

#include "runtime/Devices/Device.h"
#include "runtime/Error.h"
#include "runtime/Launch/TensorArgument.h"

#include <algorithm>
#include <bit>
#include <bitset>
#include <charconv>
#include <cmath>
#include <span>

namespace lanewise {
namespace {

/// The position of the parameter called `name`, which must not be in `seen` yet.
template <typename Param>
size_t claim(const std::vector<Param> &params, const char *what, const char *name,
             std::bitset<Binder::maxParams> &seen) {
  if (!name)
    throw badInput(std::string("a ") + what + " has a null name");
  const std::string_view wanted = name;
  for (size_t i = 0; i < params.size(); ++i) {
    if (params[i].name != wanted)
      continue;
    if (seen[i])
      throw badInput(std::string(what) + " '" + name + "' is given twice");
    seen[i] = true;
    return i;
  }
  std::string known;
  for (const Param &param : params)
    known += (known.empty() ? "" : ", ") + param.name;
  throw badInput(std::string("unknown ") + what + " '" + name + "'; the kernel takes " +
                 (known.empty() ? "none" : known));
}

template <typename T> std::span<const T> itemsOf(const T *items, size_t count, const char *field) {
  if (!items && count > 0)
    throw badInput(std::string("lw_arguments.") + field + " is null, but its count is not 0");
  return {items, count};
}

int64_t floatWord(const ScalarParam &param, double value) {
  const auto narrowed = static_cast<float>(value);
  if (std::isinf(narrowed) && !std::isinf(value))
    throw badInput("scalar '" + param.name + "' is too large for a 32-bit float");
  return std::bit_cast<uint32_t>(narrowed);
}

/// An integer takes one input, and a float two: its 32 bits, and its 64.
void bindScalar(const ScalarParam &param, const Number &value, int64_t *inputs) {
  const auto *integer = std::get_if<int64_t>(&value);
  if (std::holds_alternative<double>(param.fallback)) {
    const double real = integer ? static_cast<double>(*integer) : std::get<double>(value);
    inputs[0] = floatWord(param, real);
    inputs[1] = std::bit_cast<int64_t>(real);
    return;
  }
  if (!integer)
    throw badInput("scalar '" + param.name + "' is an integer, but was given a float");
  inputs[0] = *integer;
}

std::string describeScalar(const ScalarParam &param, int64_t word) {
  if (std::holds_alternative<int64_t>(param.fallback))
    return std::to_string(word);
  std::array<char, 32> text{};
  std::to_chars(text.data(), &text.back(), std::bit_cast<float>(static_cast<uint32_t>(word)));
  return text.data();
}

} // namespace

Binder::Binder(const Signature &signature, DLDevice home)
    : signature(signature), home(home),
      names{{"cores", coresSlot}, {"workspace", workspaceSlot}, {"fault", faultSlot}} {
  if (signature.tensors.size() > maxParams || signature.scalars.size() > maxParams)
    throw badInput("a kernel takes at most " + std::to_string(maxParams) +
                   " tensors and as many scalars");
  for (const TensorParam &param : signature.tensors) {
    // A stored signature may claim any rank, and naming all its axes would fill the memory.
    if (static_cast<size_t>(param.rank) > std::tuple_size_v<Slots>)
      throw badInput("tensor '" + param.name + "' has too many axes for a launch to check");
    tensorSlots.push_back(names.size());
    for (const std::string &name : inputNames(param))
      declare(name);
  }
  for (const ScalarParam &param : signature.scalars) {
    scalarSlots.push_back(declare(param.name + ".value"));
    if (std::holds_alternative<double>(param.fallback))
      declare(param.name + ".wide");
  }
  Program program(names);
  for (const Check &check : signature.checks)
    checkSlots.push_back(program.add(check.holds));
  checks.emplace(std::move(program), names);
}

Slot Binder::declare(const std::string &name) {
  const size_t slot = names.size();
  if (slot >= std::tuple_size_v<Slots>)
    throw badInput("the kernel has too many tensors and axes for a launch to check");
  if (!names.emplace(name, slot).second)
    throw badInput("the kernel has two arguments named '" + name.substr(0, name.rfind('.')) + "'");
  return slot;
}

DLDevice Binder::bind(const lw_arguments &arguments, Data data, Tensors &tensors,
                      Slots &slots) const {
  match(arguments, tensors);
  for (size_t i = 0; i < tensorSlots.size(); ++i)
    bindTensor(signature.tensors[i], tensors[i], data == Data::Required, &slots[tensorSlots[i]]);
  bindScalars(arguments, slots);
  slots[workspaceSlot] =
      data == Data::Required ? reinterpret_cast<intptr_t>(arguments.workspace) : 0;
  slots[faultSlot] = 0;
  return commonDevice(tensors);
}

void Binder::match(const lw_arguments &arguments, Tensors &tensors) const {
  std::fill_n(tensors.begin(), tensorSlots.size(), nullptr);
  std::bitset<maxParams> seen;
  for (const lw_tensor &given : itemsOf(arguments.tensors, arguments.tensor_count, "tensors"))
    tensors[claim(signature.tensors, "tensor", given.name, seen)] = given.tensor;
}

DLDevice Binder::commonDevice(const Tensors &tensors) const {
  const TensorParam *leader = nullptr;
  DLDevice common = home;
  for (size_t i = 0; i < tensorSlots.size(); ++i) {
    if (!tensors[i])
      continue;
    const TensorParam &param = signature.tensors[i];
    const DLDevice device = tensors[i]->device;
    if (device.device_type != home.device_type)
      refuseTensor(param.name, tensors[i],
                   "is on " + describe(device) + ", but the kernel is for " + describe(home));
    if (device.device_type == kDLCPU)
      continue;
    if (!leader) {
      leader = &param;
      common = device;
    } else if (device.device_id != common.device_id) {
      refuseTensor(param.name, tensors[i],
                   "is on " + describe(device) + ", but '" + leader->name + "' is on " +
                       describe(common));
    }
  }
  return common;
}

void Binder::bindScalars(const lw_arguments &arguments, Slots &slots) const {
  std::bitset<maxParams> seen;
  for (const lw_scalar &given : itemsOf(arguments.scalars, arguments.scalar_count, "scalars")) {
    const size_t i = claim(signature.scalars, "scalar", given.name, seen);
    const ScalarParam &param = signature.scalars[i];
    if (given.type != LW_SCALAR_INT && given.type != LW_SCALAR_FLOAT)
      throw badInput("scalar '" + param.name + "' has unknown type " + std::to_string(given.type));
    bindScalar(param, given.type == LW_SCALAR_INT ? Number(given.value.i) : Number(given.value.f),
               &slots[scalarSlots[i]]);
  }
  for (size_t i = 0; i < scalarSlots.size(); ++i)
    if (!seen[i])
      bindScalar(signature.scalars[i], signature.scalars[i].fallback, &slots[scalarSlots[i]]);
}

void Binder::check(const Tensors &tensors, Slots &slots) const {
  checks->run(slots);
  for (size_t i = 0; i < checkSlots.size(); ++i)
    if (slots[checkSlots[i]] == 0)
      refuse(signature.checks[i], tensors, slots);
  checkOverlap(tensors, slots);
}

void Binder::refuse(const Check &failed, const Tensors &tensors, const Slots &slots) const {
  for (size_t i = 0; i < scalarSlots.size(); ++i)
    if (signature.scalars[i].name == failed.subject)
      throw badInput("scalar '" + failed.subject + "' " + failed.message + "; it is " +
                     describeScalar(signature.scalars[i], slots[scalarSlots[i]]));
  const DLTensor *tensor = nullptr;
  for (size_t i = 0; i < tensorSlots.size(); ++i)
    if (signature.tensors[i].name == failed.subject)
      tensor = tensors[i];
  refuseTensor(failed.subject, tensor, failed.message);
}

void Binder::checkOverlap(const Tensors &tensors, const Slots &slots) const {
  for (size_t i = 0; i < tensorSlots.size(); ++i) {
    const TensorParam &param = signature.tensors[i];
    if (!param.written || !tensors[i])
      continue;
    const int64_t *inputs = &slots[tensorSlots[i]];
    if (overlapsItself(param, inputs))
      refuseTensor(param.name, tensors[i], "is written, so its elements must not overlap");
    for (size_t j = 0; j < tensorSlots.size(); ++j) {
      const TensorParam &other = signature.tensors[j];
      const int64_t *otherInputs = &slots[tensorSlots[j]];
      if (j == i || !overlap(param, inputs, other, otherInputs))
        continue;
      const bool inPlace = std::ranges::count(param.inPlaceOf, other.name) > 0;
      if (!inPlace || !sameView(param, inputs, other, otherInputs))
        refuseTensor(param.name, tensors[i],
                     "is written, so it must not overlap '" + other.name + "'" +
                         (inPlace ? " unless it has the same address, shape and strides" : ""));
    }
  }
}

} // namespace lanewise
