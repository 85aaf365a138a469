#include "tools/harness/Files.h"

#include "runtime/Error.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

namespace lanewise::harness {
namespace {

namespace fs = std::filesystem;

Error cannot(const char *verb, const std::string &path, int cause) {
  return badInput("cannot " + std::string(verb) + " '" + path +
                  "': " + std::generic_category().message(cause));
}

/// Follows links even to a file that does not exist yet.
fs::path followLinks(fs::path path) {
  constexpr int maxLinks = 40;
  std::error_code error;
  for (int links = 0; links < maxLinks && fs::is_symlink(path, error); ++links)
    path = path.parent_path() / fs::read_symlink(path, error);
  return path;
}

} // namespace

FileHandle openToRead(const std::string &path) {
  if (std::error_code error; fs::is_directory(path, error))
    throw cannot("read", path, EISDIR);
  FileHandle file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file)
    throw cannot("read", path, errno);
  return file;
}

std::string readFile(const std::string &path, size_t limit) {
  FileHandle file = openToRead(path);
  std::string text;
  std::array<char, 1 << 16> buffer{};
  while (std::feof(file.get()) == 0) {
    text.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
    if (std::ferror(file.get()) != 0)
      throw cannot("read", path, errno);
    if (text.size() > limit)
      throw badInput("'" + path + "' is larger than the limit of " + std::to_string(limit) +
                     " bytes");
  }
  return text;
}

OutputFile::OutputFile(std::string given) : path(std::move(given)) {
  std::error_code error;
  fs::file_status status = fs::status(path, error);
  if (path.empty() || (error && status.type() != fs::file_type::not_found))
    fail(path.empty() ? ENOENT : error.value());
  if (fs::is_directory(status))
    fail(EISDIR);
  if (fs::exists(status) && access(path.c_str(), W_OK) != 0)
    fail(errno);
  if (fs::exists(status) && !fs::is_regular_file(status))
    return;
  destination = followLinks(path);
  if (access((fs::path(destination).parent_path() / ".").c_str(), W_OK) != 0)
    fail(errno);
}

OutputFile::~OutputFile() {
  if (!temporary.empty())
    unlink(temporary.c_str());
}

// Not before the first write, so that an interrupted run leaves nothing behind.
void OutputFile::open() {
  if (file)
    return;
  std::string name = path;
  if (!destination.empty())
    name = fs::path(destination)
               .replace_filename(".lanewise-" + std::to_string(std::random_device()()));
  file.reset(std::fopen(name.c_str(), destination.empty() ? "wb" : "wbx"));
  if (!file)
    fail(errno);
  if (destination.empty())
    return;
  temporary = name;
  std::error_code error;
  if (fs::file_status old = fs::status(destination, error); !error)
    fs::permissions(temporary, old.permissions(), error);
}

void OutputFile::write(std::string_view bytes) {
  open();
  if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size())
    fail(errno);
}

void OutputFile::commit() {
  open();
  if (std::fflush(file.get()) != 0)
    fail(errno);
  if (temporary.empty())
    return;
  if (fsync(fileno(file.get())) != 0 || std::rename(temporary.c_str(), destination.c_str()) != 0)
    fail(errno);
  temporary.clear();
}

void OutputFile::fail(int cause) const { throw cannot("write", path, cause); }

} // namespace lanewise::harness
