#include "runtime/Cache/PrivateFiles.h"

#include "runtime/Error.h"

#include <cerrno>
#include <cstdlib>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace lanewise {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char *action, const fs::path &path, int code = errno) {
  throw badInput(std::string("cannot ") + action + " " + path.string() + ": " +
                 std::generic_category().message(code));
}

struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }

  int number;
};

bool writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0)
      bytes.remove_prefix(written);
    else if (errno != EINTR)
      return false;
  }
  return true;
}

void requireOwner(const fs::path &path, const struct stat &status) {
  if (status.st_uid != geteuid() && status.st_uid != 0)
    throw badInput("another user owns " + path.string());
}

/// Where an access list lets another user write, the group's bit is set too.
void requirePrivate(const fs::path &path, const struct stat &status) {
  requireOwner(path, status);
  if (status.st_mode & (S_IWGRP | S_IWOTH))
    throw badInput((status.st_mode & S_IWOTH ? "any user" : "its group") +
                   (" can write to " + path.string()));
}

struct stat statusOfDirectory(const fs::path &path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0)
    fail("use", path);
  if (!S_ISDIR(status.st_mode))
    fail("use", path, ENOTDIR);
  return status;
}

/// In a sticky directory, such as /tmp, others can add names but cannot replace ours.
void requireSafeAncestor(const fs::path &path) {
  const struct stat status = statusOfDirectory(path);
  (status.st_mode & S_ISVTX ? requireOwner : requirePrivate)(path, status);
}

/// Steps from a safe directory to `path`, which is in it. Returns where that leads.
fs::path enter(const fs::path &path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 &&
      ((mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) || lstat(path.c_str(), &status) != 0))
    fail("create", path);
  if (!S_ISLNK(status.st_mode)) {
    requireSafeAncestor(path);
    return path;
  }
  requireOwner(path, status);
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  if (error)
    fail("follow", path, error.value());
  fs::path partial;
  for (const fs::path &part : target)
    requireSafeAncestor(partial /= part);
  return partial;
}

std::string readFile(const fs::path &path, bool mustBePrivate) {
  constexpr off_t maxBytes = 1 << 30;
  // Without O_NONBLOCK, opening a named pipe would hang.
  const Descriptor file(
      open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | (mustBePrivate ? O_NOFOLLOW : 0)));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    fail("read", path);
  if (mustBePrivate)
    requirePrivate(path, status);
  if (!S_ISREG(status.st_mode) || status.st_size > maxBytes)
    throw badInput(path.string() + " is not a regular file of at most 1 GiB");
  std::string bytes(status.st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = read(file.number, &bytes[done], bytes.size() - done);
    if (count > 0)
      done += count;
    else if (count == 0)
      bytes.resize(done);
    else if (errno != EINTR)
      fail("read", path);
  }
  return bytes;
}

} // namespace

fs::path makePrivateDirectory(const fs::path &directory) {
  std::error_code error;
  const fs::path absolute = fs::absolute(directory, error);
  if (error)
    fail("use", directory, error.value());
  fs::path reached;
  try {
    for (const fs::path &part : absolute)
      if (!part.empty())
        reached = enter(reached / part);
  } catch (const Error &cause) {
    throw badInput("no cache in " + directory.string() + ": " + cause.what());
  }
  requirePrivate(reached, statusOfDirectory(reached));
  return reached;
}

std::string readRegularFile(const fs::path &path) { return readFile(path, false); }

std::string readPrivateFile(const fs::path &path) { return readFile(path, true); }

void replacePrivateFile(const fs::path &path, std::string_view bytes) {
  // A write past this limit would raise a signal that kills the process.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes.size() > limit.rlim_cur)
    fail("write", path, EFBIG);
  std::string temporary = path.string() + temporarySuffix + "XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.number < 0)
    fail("write in", path.parent_path());
  if (writeAll(file.number, bytes) && fsync(file.number) == 0 &&
      rename(temporary.c_str(), path.c_str()) == 0)
    return;
  const int code = errno;
  unlink(temporary.c_str());
  fail("write", path, code);
}

} // namespace lanewise
