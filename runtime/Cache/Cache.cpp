#include "runtime/Cache/Cache.h"

#include "runtime/Artifact/Serialise.h"
#include "runtime/Artifact/Sha256.h"
#include "runtime/Cache/CacheFiles.h"
#include "runtime/Cache/CacheLock.h"
#include "runtime/Cache/PrivateFiles.h"
#include "runtime/Error.h"
#include "runtime/Fork.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace lanewise {
namespace {

namespace fs = std::filesystem;

using namespace cache_files;

constexpr size_t maxPrefix = 80;
constexpr uint64_t megabyte = 1'000'000;

fs::path fromEnvironment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

std::optional<Artifact> loadIfSound(const fs::path &directory, const std::string &name) {
  try {
    const fs::path path = directory / (name + entrySuffix);
    Artifact artifact = deserialise(readPrivateFile(path), name);
    markUsed(path);
    return artifact;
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

uint64_t Cache::defaultMaxBytes() {
  const std::string text = fromEnvironment("LANEWISE_CACHE_MAX_MB");
  if (text.empty())
    return 1000 * megabyte;
  uint32_t count = 0;
  const char *last = text.data() + text.size();
  if (const auto [end, error] = std::from_chars(text.data(), last, count);
      error != std::errc() || end != last)
    throw badInput("LANEWISE_CACHE_MAX_MB is '" + text +
                   "'; expected a whole number of megabytes from 0 to 4294967295");
  return count * megabyte;
}

Cache &Cache::global() {
  // Never destroyed: another thread may be compiling at exit. A fork could leave the guard of a
  // static's initialiser held.
  static Cache *cache = nullptr;
  const std::scoped_lock lock(forkMutex());
  if (!cache)
    cache = new Cache(defaultDirectory());
  return *cache;
}

Cache::Entry Cache::get(const std::string &key, const std::string &toolchain,
                        const std::function<Artifact()> &build) {
  const std::string name = key + "-" + toHex(sha256(toolchain)).substr(0, toolchainDigits);
  std::unique_lock lock(forkMutex());
  if (const auto found = entries.find(name); found != entries.end()) {
    found->second.askedFor = ++requests;
    return found->second.entry;
  }
  if (const auto found = pending.find(name);
      found != pending.end() && found->second.forkDepth == forkDepth()) {
    const std::shared_future<Entry> awaited = found->second.entry;
    lock.unlock();
    return awaited.get();
  }
  std::promise<Entry> promise;
  pending[name] = {promise.get_future(), forkDepth()};
  lock.unlock();
  Entry entry;
  try {
    entry = std::make_shared<const Artifact>(loadOrBuild(name, build));
  } catch (...) {
    lock.lock();
    pending.erase(name);
    promise.set_exception(std::current_exception());
    throw;
  }
  lock.lock();
  pending.erase(name);
  promise.set_value(entry);
  keep(name, entry);
  return entry;
}

void Cache::keep(const std::string &name, const Entry &entry) {
  entries[name] = {entry, ++requests};
  if (entries.size() > maxInMemory)
    entries.erase(
        std::ranges::min_element(entries, {}, [](auto &each) { return each.second.askedFor; }));
}

Artifact Cache::loadOrBuild(const std::string &name, const std::function<Artifact()> &build) {
  const auto compile = [&] {
    const ForkDelay delay;
    ++compiles;
    return build();
  };
  fs::path trusted;
  if (root.empty() || !tryOnDisk([&] { trusted = makePrivateDirectory(root); }))
    return compile();
  if (std::optional<Artifact> stored = loadIfSound(trusted, name))
    return std::move(*stored);
  const CacheLock turn(trusted / (name + lockSuffix));
  if (std::optional<Artifact> stored = loadIfSound(trusted, name))
    return std::move(*stored);
  Artifact artifact = compile();
  tryOnDisk([&] { store(name, artifact); });
  return artifact;
}

void Cache::store(const std::string &name, const Artifact &artifact) {
  const std::string bytes = serialise(artifact, name);
  if (bytes.size() > limit)
    return;
  // The directory may have been removed during the compile.
  const fs::path trusted = makePrivateDirectory(root);
  // Room is made first, for a disk that is full; then again, for others who wrote meanwhile.
  evict(trusted, limit - bytes.size());
  replacePrivateFile(trusted / (name + entrySuffix), bytes);
  countStored(trusted, bytes.size());
  evict(trusted, limit);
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

std::vector<CacheEntry> Cache::list() const { return entriesIn(root); }

std::string Cache::verify(const CacheEntry &entry) {
  try {
    deserialise(readPrivateFile(entry.path), entry.name);
    return {};
  } catch (const Error &error) {
    return error.what();
  }
}

std::vector<CacheEntry> Cache::clear() {
  {
    const std::scoped_lock lock(forkMutex());
    entries.clear();
  }
  return removeAll(root);
}

} // namespace lanewise
