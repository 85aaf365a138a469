#include "runtime/Cache.h"

#include "runtime/Error.h"
#include "runtime/PrivateFiles.h"
#include "runtime/Serialise.h"
#include "runtime/Sha256.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fnmatch.h>

namespace lanewise {
namespace {

namespace fs = std::filesystem;

// An entry's file is PREFIX-KEY-TOOLCHAIN.lwk, where KEY and TOOLCHAIN are hashes.
constexpr size_t maxPrefix = 80, keyDigits = 32, toolchainDigits = 16;
constexpr const char *extension = ".lwk";

std::string entryPattern() {
  std::string pattern = "*";
  for (const size_t digits : {keyDigits, toolchainDigits}) {
    pattern += '-';
    for (size_t i = 0; i < digits; ++i)
      pattern += "[0123456789abcdef]";
  }
  return pattern + extension;
}

std::vector<CacheEntry> filesLike(const fs::path &directory, const std::string &pattern) {
  std::vector<CacheEntry> found;
  std::error_code error;
  for (fs::directory_iterator file(directory, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    const fs::path &path = file->path();
    std::error_code notRegular;
    const uint64_t bytes = file->file_size(notRegular);
    if (!notRegular && fnmatch(pattern.c_str(), path.filename().c_str(), 0) == 0)
      found.push_back({path.stem().string(), path, bytes});
  }
  if (error && error != std::errc::no_such_file_or_directory)
    throw badInput("cannot list " + directory.string() + ": " + error.message());
  std::ranges::sort(found, {}, &CacheEntry::name);
  return found;
}

fs::path fromEnvironment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

std::optional<Artifact> loadIfSound(const fs::path &path, const std::string &name) {
  try {
    return deserialise(readRegularFile(path), name);
  } catch (const Error &) {
    return std::nullopt;
  }
}

} // namespace

std::string makeKey(std::string_view prefix, std::initializer_list<std::string_view> parts) {
  std::string key(prefix.substr(0, maxPrefix));
  const auto unsafe = [](char c) {
    return (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-';
  };
  std::ranges::replace_if(key, unsafe, '_');
  // With their lengths, no two lists of parts give one text.
  std::string text;
  for (const std::string_view part : parts)
    text.append(std::to_string(part.size())).append(":").append(part);
  return key + "-" + toHex(sha256(text)).substr(0, keyDigits);
}

fs::path Cache::defaultDirectory() {
  if (const fs::path chosen = fromEnvironment("LANEWISE_CACHE_DIR"); !chosen.empty()) {
    std::error_code error;
    const fs::path absolute = fs::absolute(chosen, error);
    return error ? chosen : absolute;
  }
  if (const fs::path xdg = fromEnvironment("XDG_CACHE_HOME"); xdg.is_absolute())
    return xdg / "lanewise";
  const fs::path home = fromEnvironment("HOME");
  return home.is_absolute() ? home / ".cache" / "lanewise" : fs::path();
}

Cache &Cache::global() {
  // Never destroyed: another thread may be compiling at exit.
  static Cache &cache = *new Cache(defaultDirectory());
  return cache;
}

Cache::Entry Cache::get(const std::string &key, const std::string &toolchain,
                        const std::function<Artifact()> &build) {
  const std::string name = key + "-" + toHex(sha256(toolchain)).substr(0, toolchainDigits);
  std::unique_lock lock(mutex);
  if (const auto found = entries.find(name); found != entries.end()) {
    const std::shared_future<Entry> pending = found->second;
    lock.unlock();
    return pending.get();
  }
  std::promise<Entry> promise;
  entries.emplace(name, promise.get_future());
  lock.unlock();
  try {
    Entry entry = std::make_shared<const Artifact>(loadOrBuild(name, build));
    promise.set_value(entry);
    return entry;
  } catch (...) {
    lock.lock();
    entries.erase(name);
    promise.set_exception(std::current_exception());
    throw;
  }
}

Artifact Cache::loadOrBuild(const std::string &name, const std::function<Artifact()> &build) {
  const fs::path path = root / (name + extension);
  const bool onDisk = !root.empty() && tryOnDisk([&] { makePrivateDirectory(root); });
  if (onDisk)
    if (std::optional<Artifact> stored = loadIfSound(path, name))
      return std::move(*stored);
  ++compiles;
  Artifact artifact = build();
  if (onDisk)
    tryOnDisk([&] { replacePrivateFile(path, serialise(artifact, name)); });
  return artifact;
}

bool Cache::tryOnDisk(const std::function<void()> &action) {
  try {
    action();
    return true;
  } catch (const Error &error) {
    if (!warned.exchange(true))
      std::fprintf(stderr,
                   "lanewise: warning: %s; kernels are cached in memory only (LANEWISE_CACHE_DIR "
                   "chooses the directory)\n",
                   error.what());
    return false;
  }
}

std::vector<CacheEntry> Cache::list() const { return filesLike(root, entryPattern()); }

std::string Cache::verify(const CacheEntry &entry) {
  try {
    deserialise(readRegularFile(entry.path), entry.name);
    return {};
  } catch (const Error &error) {
    return error.what();
  }
}

std::vector<CacheEntry> Cache::clear() {
  const auto removeLike = [&](const std::string &pattern) {
    std::vector<CacheEntry> files = filesLike(root, pattern);
    for (const CacheEntry &file : files)
      if (std::error_code error; !fs::remove(file.path, error) && error)
        throw badInput("cannot remove " + file.path.string() + ": " + error.message());
    return files;
  };
  {
    const std::scoped_lock lock(mutex);
    entries.clear();
  }
  removeLike(entryPattern() + ".??????");
  return removeLike(entryPattern());
}

} // namespace lanewise
