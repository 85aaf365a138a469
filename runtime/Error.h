#pragma once

#include <stdexcept>
#include <string>

namespace lanewise {

/// The one exception type. It is never thrown through MLIR or LLVM frames, which are built without
/// exceptions, and never crosses the C ABI.
class Error : public std::runtime_error {
public:
  enum class Kind {
    BadInput, ///< The caller's spec, tensors, files or flags; or no such device.
    Device,   ///< The driver or a kernel failed.
    Internal  ///< The compiler or the assembler failed on valid input.
  };

  Error(Kind kind, const std::string &message) : std::runtime_error(message), kind(kind) {}

  Kind kind;
};

inline Error badInput(const std::string &message) { return {Error::Kind::BadInput, message}; }

} // namespace lanewise
