#pragma once

#include "compiler/Frontend/Import.h"
#include "runtime/Launch/Binder.h"
#include "templates/Kit/Signature/Signature.h"
#include "tests/unit/runtime/Support.h"

namespace lanewise::test {

using Sizes = std::vector<int64_t>;

/// Arguments for a spec's signature, at addresses that nothing reads.
class Launch {
public:
  Launch(const std::string &spec, const char *target) {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    const auto module = importSpec(context, parseSpec(spec, "test"));
    signature = signatureOf(&module.get().getBody()->back(), *findTarget(target));
  }

  Launch &set(const std::string &name, Sizes sizes, Sizes strides = {}, uintptr_t pastAligned = 0) {
    return setOver(name, name, std::move(sizes), std::move(strides), pastAligned);
  }

  /// Places a tensor `bytesPast` the start of the memory of `owner`.
  Launch &setOver(const std::string &name, const std::string &owner, Sizes sizes,
                  Sizes strides = {}, uintptr_t bytesPast = 0) {
    const auto address = (indexOf(owner) + 1) << 50;
    const size_t index = indexOf(name);
    const DType dtype =
        index < signature.tensors.size() ? signature.tensors[index].dtype : DType::I32;
    tensors.insert_or_assign(
        name, Tensor(address + bytesPast, dtype, std::move(sizes), std::move(strides)));
    return *this;
  }

  /// Changes the type of a tensor that is set.
  Launch &retype(const std::string &name, DType dtype) {
    tensors.at(name).dtype = toDLPack(dtype);
    return *this;
  }

  Launch &drop(const std::string &name) {
    tensors.erase(name);
    return *this;
  }

  Launch &scalar(const std::string &name, int64_t value) {
    scalars[name] = value;
    return *this;
  }

  /// The error up to the tensor's description; empty if the arguments fit.
  [[nodiscard]] std::string verdict() const {
    Arguments arguments;
    for (const auto &[name, tensor] : tensors)
      arguments.tensor(name.c_str(), tensor);
    for (const auto &[name, value] : scalars)
      arguments.scalar(name.c_str(), value);
    const Binder binder(signature, {kDLCPU, 0});
    Binder::Tensors bound;
    Slots slots;
    try {
      binder.bind(arguments.view(), Binder::Data::Required, bound, slots);
      binder.check(bound, slots);
      return "";
    } catch (const Error &error) {
      const std::string message = error.what();
      return message.starts_with("tensor") ? message.substr(0, message.find("; it is")) : message;
    }
  }

  Signature signature;

private:
  [[nodiscard]] size_t indexOf(const std::string &name) const {
    return std::ranges::find(signature.tensors, name, &TensorParam::name) -
           signature.tensors.begin();
  }

  std::map<std::string, Tensor> tensors;
  std::map<std::string, int64_t> scalars;
};

inline testing::AssertionResult refuses(const Launch &launch, const std::string &cause) {
  const std::string verdict = launch.verdict();
  return testing::AssertionResult(verdict.starts_with("tensor " + cause)) << verdict;
}

} // namespace lanewise::test
