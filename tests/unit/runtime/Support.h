#pragma once

#include "lanewise/lanewise.hpp"
#include "runtime/Error.h"
#include "runtime/Launch/DLPack.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <vector>

namespace lanewise::test {

/// A DLTensor that owns its shape and strides.
class Tensor : public DLTensor {
public:
  Tensor(uintptr_t address, DType type, std::vector<int64_t> sizes, std::vector<int64_t> steps = {},
         DLDevice where = {kDLCPU, 0})
      : DLTensor{reinterpret_cast<void *>(address), where}, ownShape(std::move(sizes)),
        ownStrides(std::move(steps)) {
    ndim = static_cast<int>(ownShape.size());
    dtype = toDLPack(type);
    shape = ownShape.data();
    strides = ownStrides.empty() ? nullptr : ownStrides.data();
  }
  Tensor(Tensor &&) = default;
  Tensor &operator=(Tensor &&) = default;

private:
  std::vector<int64_t> ownShape, ownStrides;
};

/// Whether `action` throws an Error of `kind` whose message has `text` in it.
inline testing::AssertionResult fails(const std::function<void()> &action, std::string_view text,
                                      Error::Kind kind = Error::Kind::BadInput) {
  try {
    action();
  } catch (const Error &error) {
    if (error.kind == kind && std::string_view(error.what()).find(text) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "wanted '" << text << "', got: " << error.what();
  }
  return testing::AssertionFailure() << "wanted '" << text << "', but nothing was thrown";
}

} // namespace lanewise::test
