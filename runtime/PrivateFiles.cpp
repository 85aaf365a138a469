#include "runtime/PrivateFiles.h"

#include "runtime/Error.h"

#include <cerrno>
#include <cstdlib>
#include <fcntl.h>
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

} // namespace

void makePrivateDirectory(const fs::path &directory) {
  struct stat status{};
  fs::path partial;
  for (const fs::path &part : directory) {
    partial /= part;
    if (stat(partial.c_str(), &status) == 0)
      continue;
    if ((mkdir(partial.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
        stat(partial.c_str(), &status) != 0)
      fail("create", partial);
  }
  if (!S_ISDIR(status.st_mode))
    fail("use", directory, ENOTDIR);
  if (status.st_mode & S_IWOTH)
    throw badInput("any user can write to " + directory.string());
}

std::string readRegularFile(const fs::path &path) {
  constexpr off_t maxBytes = 1 << 30;
  // Without O_NONBLOCK, opening a named pipe would hang.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    fail("read", path);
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

void replacePrivateFile(const fs::path &path, std::string_view bytes) {
  std::string temporary = path.string() + ".XXXXXX";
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
