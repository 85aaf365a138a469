#pragma once

#include "runtime/Fork.h"

#include <chrono>
#include <filesystem>

namespace lanewise {

/// One process's turn to build a cache entry. The kernel frees it when its holder dies. It only
/// saves work, so a caller who cannot have it goes on without.
class CacheLock {
public:
  /// Waits until the holder is done or dead, or for `patience`, since it may have been stopped.
  explicit CacheLock(std::filesystem::path lockFile,
                     std::chrono::milliseconds patience = std::chrono::minutes(1));
  ~CacheLock();

  [[nodiscard]] bool held() const { return taken && file.descriptor() >= 0; }

private:
  [[nodiscard]] bool isStillLinked() const;

  std::filesystem::path path;
  UnsharedFile file;
  bool taken = false;
};

} // namespace lanewise
