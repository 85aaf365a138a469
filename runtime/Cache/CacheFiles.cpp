#include "runtime/Cache/CacheFiles.h"

#include "runtime/Cache/PrivateFiles.h"
#include "runtime/Error.h"

#include <algorithm>
#include <chrono>
#include <fcntl.h>
#include <sstream>
#include <sys/stat.h>
#include <unistd.h>

namespace lanewise::cache_files {
namespace {

namespace fs = std::filesystem;

/// No write takes this long, and nobody waits this long for a lock.
constexpr std::chrono::hours staleAge(1);

struct File : CacheEntry {
  bool isEntry = false;
  std::chrono::nanoseconds modified{}; ///< Since the system clock's epoch.
};

/// A directory with so many entries has a tally.
constexpr size_t manyEntries = 64;
/// An eviction there frees this part of the limit besides.
constexpr uint64_t slackDivisor = 16;
/// After so many entries it is listed all the same, for what changed behind the tally's back.
constexpr size_t longestTally = 1024;

/// A number a line: the entries' bytes when they were last listed, then those of each new one.
fs::path tallyOf(const fs::path &directory) { return directory / "entries.lwsize"; }

bool isTalliedWithin(const fs::path &directory, uint64_t maxBytes) {
  std::istringstream lines;
  try {
    lines.str(readPrivateFile(tallyOf(directory)));
  } catch (const Error &) {
    return false;
  }
  size_t count = 0;
  for (uint64_t bytes = 0; lines >> bytes; maxBytes -= bytes)
    if (bytes > maxBytes || ++count > longestTally)
      return false;
  return count > 0 && lines.eof();
}

/// What follows PREFIX-KEY-TOOLCHAIN in a file's name, or nothing if it does not start so.
std::string_view suffixOf(std::string_view name) {
  const size_t dot = name.rfind(entrySuffix);
  if (dot == std::string_view::npos)
    return {};
  std::string_view rest = name.substr(0, dot);
  for (const size_t digits : {toolchainDigits, keyDigits}) {
    const size_t dash = rest.find_last_not_of("0123456789abcdef");
    if (dash == std::string_view::npos || rest[dash] != '-' || rest.size() - dash - 1 != digits)
      return {};
    rest = rest.substr(0, dash);
  }
  return name.substr(dot);
}

/// The regular files that have the name of an entry, a lock or a half-written entry.
std::vector<File> ourFiles(const fs::path &directory) {
  const std::string temporary = std::string(entrySuffix) + temporarySuffix;
  std::vector<File> found;
  std::error_code error;
  for (fs::directory_iterator file(directory, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    const fs::path &path = file->path();
    const std::string name = path.filename();
    const std::string_view suffix = suffixOf(name);
    const bool isEntry = suffix == entrySuffix;
    const bool isTemporary = suffix.starts_with(temporary) && suffix.size() == temporary.size() + 6;
    struct stat status{};
    if ((isEntry || suffix == lockSuffix || isTemporary) && lstat(path.c_str(), &status) == 0 &&
        S_ISREG(status.st_mode))
      found.push_back({{path.stem().string(), path, static_cast<uint64_t>(status.st_size)},
                       isEntry,
                       std::chrono::seconds(status.st_mtim.tv_sec) +
                           std::chrono::nanoseconds(status.st_mtim.tv_nsec)});
  }
  if (error && error != std::errc::no_such_file_or_directory)
    throw badInput("cannot list " + directory.string() + ": " + error.message());
  return found;
}

std::vector<CacheEntry> entriesAmong(const std::vector<File> &files) {
  std::vector<CacheEntry> entries;
  for (const File &file : files)
    if (file.isEntry)
      entries.push_back({file.name, file.path, file.bytes});
  std::ranges::sort(entries, {}, &CacheEntry::name);
  return entries;
}

/// Another process may have removed it first.
void removeFile(const File &file) {
  if (std::error_code error; !fs::remove(file.path, error) && error)
    throw badInput("cannot remove " + file.path.string() + ": " + error.message());
}

} // namespace

std::vector<CacheEntry> entriesIn(const fs::path &directory) {
  return entriesAmong(ourFiles(directory));
}

std::vector<CacheEntry> removeAll(const fs::path &directory) {
  const std::vector<File> files = ourFiles(directory);
  std::ranges::for_each(files, removeFile);
  if (!files.empty())
    unlink(tallyOf(directory).c_str());
  return entriesAmong(files);
}

void evict(const fs::path &directory, uint64_t maxBytes) {
  if (isTalliedWithin(directory, maxBytes))
    return;
  // Whoever stores an entry while this lists them then finds no tally, and lists them too.
  unlink(tallyOf(directory).c_str());
  std::vector<File> files = ourFiles(directory);
  std::ranges::sort(files, {}, &File::modified);
  uint64_t bytes = 0;
  size_t count = 0;
  for (const File &file : files) {
    bytes += file.isEntry ? file.bytes : 0;
    count += file.isEntry ? 1 : 0;
  }
  const bool isLarge = count >= manyEntries;
  if (isLarge && bytes > maxBytes)
    maxBytes -= maxBytes / slackDivisor;
  const auto staleBefore = std::chrono::system_clock::now().time_since_epoch() - staleAge;
  for (const File &file : files) {
    if (file.isEntry ? bytes > maxBytes : file.modified < staleBefore) {
      removeFile(file);
      bytes -= file.isEntry ? file.bytes : 0;
    }
  }
  if (isLarge)
    replacePrivateFile(tallyOf(directory), std::to_string(bytes) + "\n");
}

void countStored(const fs::path &directory, uint64_t bytes) {
  const fs::path tally = tallyOf(directory);
  const int file = open(tally.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0)
    return;
  const std::string line = std::to_string(bytes) + "\n";
  if (write(file, line.data(), line.size()) != std::ssize(line))
    unlink(tally.c_str());
  close(file);
}

// Access times will not do: most file systems seldom update them, and a backup reads every file.
void markUsed(const fs::path &entry) {
  utimensat(AT_FDCWD, entry.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

} // namespace lanewise::cache_files
