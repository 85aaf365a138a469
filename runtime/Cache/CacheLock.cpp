#include "runtime/Cache/CacheLock.h"

#include <cerrno>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <thread>
#include <unistd.h>

namespace lanewise {

CacheLock::CacheLock(std::filesystem::path lockFile, std::chrono::milliseconds patience)
    : path(std::move(lockFile)), file(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK) {
  if (file.descriptor() < 0)
    return;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    if ((errno != EWOULDBLOCK && errno != EINTR) || std::chrono::steady_clock::now() >= deadline)
      return;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  // A holder who died left the file. One who removed it has stored the entry or could not, and in
  // neither case would the rest gain by taking turns.
  taken = isStillLinked();
  if (taken)
    futimens(file.descriptor(), nullptr); // An old file would be swept away as stale.
  else
    flock(file.descriptor(), LOCK_UN);
}

CacheLock::~CacheLock() {
  if (held() && isStillLinked())
    unlink(path.c_str());
}

bool CacheLock::isStillLinked() const {
  struct stat opened{}, named{};
  return fstat(file.descriptor(), &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

} // namespace lanewise
