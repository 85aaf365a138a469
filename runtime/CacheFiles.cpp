#include "runtime/CacheFiles.h"

#include "runtime/Error.h"
#include "runtime/PrivateFiles.h"

#include <algorithm>
#include <chrono>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

namespace lanewise::cache_files {
namespace {

namespace fs = std::filesystem;

/// No write takes this long, and nobody waits this long for a lock.
constexpr std::chrono::hours staleAge(1);

struct File : CacheEntry {
  bool isEntry = false;
  std::chrono::nanoseconds modified{}; ///< Since the system clock's epoch.
};

std::string namePattern() {
  std::string pattern = "*";
  for (const size_t digits : {keyDigits, toolchainDigits}) {
    pattern += '-';
    for (size_t i = 0; i < digits; ++i)
      pattern += "[0123456789abcdef]";
  }
  return pattern;
}

/// The regular files that have the name of an entry, a lock or a half-written entry, by name.
std::vector<File> ourFiles(const fs::path &directory) {
  const std::string name = namePattern(), entry = name + entrySuffix, lock = name + lockSuffix,
                    temporary = entry + temporarySuffix + "??????";
  std::vector<File> found;
  std::error_code error;
  for (fs::directory_iterator file(directory, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    const fs::path &path = file->path();
    const auto isLike = [&](const std::string &pattern) {
      return fnmatch(pattern.c_str(), path.filename().c_str(), 0) == 0;
    };
    const bool isEntry = isLike(entry);
    struct stat status{};
    if ((isEntry || isLike(lock) || isLike(temporary)) && lstat(path.c_str(), &status) == 0 &&
        S_ISREG(status.st_mode))
      found.push_back({{path.stem().string(), path, static_cast<uint64_t>(status.st_size)},
                       isEntry,
                       std::chrono::seconds(status.st_mtim.tv_sec) +
                           std::chrono::nanoseconds(status.st_mtim.tv_nsec)});
  }
  if (error && error != std::errc::no_such_file_or_directory)
    throw badInput("cannot list " + directory.string() + ": " + error.message());
  std::ranges::sort(found, {}, &File::name);
  return found;
}

std::vector<CacheEntry> entriesAmong(const std::vector<File> &files) {
  std::vector<CacheEntry> entries;
  for (const File &file : files)
    if (file.isEntry)
      entries.push_back({file.name, file.path, file.bytes});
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
  return entriesAmong(files);
}

void evict(const fs::path &directory, uint64_t maxBytes) {
  std::vector<File> files = ourFiles(directory);
  std::ranges::sort(files, std::greater(), &File::modified);
  const auto staleBefore = std::chrono::system_clock::now().time_since_epoch() - staleAge;
  uint64_t bytes = 0;
  for (const File &file : files) {
    bytes += file.isEntry ? file.bytes : 0;
    if (file.isEntry ? bytes > maxBytes : file.modified < staleBefore)
      removeFile(file);
  }
}

// Access times will not do: most file systems seldom update them, and a backup reads every file.
void markUsed(const fs::path &entry) {
  utimensat(AT_FDCWD, entry.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

} // namespace lanewise::cache_files
