// Lanewise's C++ interface: lanewise.h with ownership and exceptions. It is all inline, so
// exceptions are thrown in the caller's own code and none crosses the library's boundary.
#pragma once

#include "lanewise.h"

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace lanewise {
inline namespace v1 {

class Exception : public std::runtime_error {
public:
  Exception(lw_status status, const char *message) : std::runtime_error(message), status(status) {}

  lw_status status;
};

/// One launch's arguments. It keeps pointers to the names and tensors, so it can be built once and
/// launched many times while the tensors' fields change.
class Arguments {
public:
  Arguments &tensor(const char *name, const DLTensor &value) {
    tensors.push_back({name, &value});
    return *this;
  }
  Arguments &tensor(const char *name, const DLTensor &&value) = delete;

  template <typename T> Arguments &scalar(const char *name, T value) {
    static_assert(std::is_arithmetic_v<T>, "a scalar is a number");
    lw_scalar added{name, std::is_integral_v<T> ? LW_SCALAR_INT : LW_SCALAR_FLOAT, {}};
    if constexpr (std::is_integral_v<T>)
      added.value.i = static_cast<int64_t>(value);
    else
      added.value.f = static_cast<double>(value);
    scalars.push_back(added);
    return *this;
  }

  Arguments &stream(void *handle) {
    rest.stream = handle;
    return *this;
  }

  Arguments &workspace(void *address, size_t bytes) {
    rest.workspace = address;
    rest.workspace_bytes = bytes;
    return *this;
  }

  /// Valid until this object changes.
  [[nodiscard]] lw_arguments view() const {
    lw_arguments all = rest;
    all.struct_size = sizeof all;
    all.tensors = tensors.data();
    all.tensor_count = tensors.size();
    all.scalars = scalars.data();
    all.scalar_count = scalars.size();
    return all;
  }

private:
  std::vector<lw_tensor> tensors;
  std::vector<lw_scalar> scalars;
  lw_arguments rest{};
};

namespace detail {
inline void check(lw_status status) {
  if (status != LW_OK)
    throw Exception(status, lw_last_error());
}
} // namespace detail

/// Owns an lw_bundle. Opening throws Exception.
class Bundle {
public:
  explicit Bundle(const std::string &path) {
    lw_bundle *opened = nullptr;
    detail::check(lw_bundle_open(path.c_str(), &opened));
    bundle.reset(opened);
  }

  [[nodiscard]] const lw_bundle *get() const { return bundle.get(); }

private:
  std::unique_ptr<lw_bundle, void (*)(lw_bundle *)> bundle{nullptr, lw_bundle_free};
};

/// Owns an lw_kernel. Every method throws Exception.
class CompiledKernel {
public:
  CompiledKernel(const std::string &spec, DLDevice device, const char *origin = nullptr,
                 const std::vector<lw_setting> &schedule = {}) {
    const lw_compile_options options{
        sizeof options, origin, schedule.data(), schedule.size(), nullptr, 0, 0};
    lw_kernel *compiled = nullptr;
    detail::check(lw_compile(spec.c_str(), device, &options, &compiled));
    kernel.reset(compiled);
  }

  /// The kernel of that name.
  CompiledKernel(const Bundle &bundle, const std::string &name, DLDevice device) {
    lw_kernel *loaded = nullptr;
    detail::check(lw_bundle_load(bundle.get(), name.c_str(), device, &loaded));
    kernel.reset(loaded);
  }

  /// Takes ownership of what `lw_compile` gave.
  explicit CompiledKernel(lw_kernel *owned) { kernel.reset(owned); }

  [[nodiscard]] size_t workspaceSize(const Arguments &arguments) const {
    const lw_arguments view = arguments.view();
    size_t bytes = 0;
    detail::check(lw_workspace_size(kernel.get(), &view, &bytes));
    return bytes;
  }

  void launch(const Arguments &arguments) const {
    const lw_arguments view = arguments.view();
    detail::check(lw_launch(kernel.get(), &view));
  }

private:
  std::unique_ptr<lw_kernel, void (*)(lw_kernel *)> kernel{nullptr, lw_kernel_free};
};

} // namespace v1
} // namespace lanewise
