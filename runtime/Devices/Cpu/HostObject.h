#pragma once

#include <memory>
#include <string_view>

namespace lanewise {

/// A relocatable, position-independent x86-64 ELF object, linked into this process. It may have
/// code and constants, but no variables, and may call only memcpy, memmove and memset. No page is
/// ever both writable and executable.
class HostObject {
public:
  /// Throws Error if `elf` is malformed, breaks those rules or has no function `entryName`.
  HostObject(std::string_view elf, std::string_view entryName);

  [[nodiscard]] void *entry() const { return entryAddress; }

private:
  std::shared_ptr<char> image;
  void *entryAddress = nullptr;
};

} // namespace lanewise
