// Compiled artifacts, kept in memory and on disk.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace lanewise {

/// "prefix-hash": the readable `prefix`, made safe for a file name, and a hash of all `parts`.
std::string makeKey(std::string_view prefix, std::initializer_list<std::string_view> parts);

struct CacheEntry {
  std::string name; ///< The file's, without its extension.
  std::filesystem::path path;
  uint64_t bytes = 0;
};

/// Safe from any thread, across a fork, and beside other processes that use the same directory.
class Cache {
public:
  using Entry = std::shared_ptr<const Artifact>;

  /// Memory holds so many, those last asked for.
  static constexpr size_t maxInMemory = 512;

  /// With an empty `directory` it works from memory alone. `maxBytes` limits the entries on disk.
  explicit Cache(std::filesystem::path directory, uint64_t maxBytes = defaultMaxBytes())
      : root(std::move(directory)), limit(maxBytes) {}

  /// LANEWISE_CACHE_DIR, else lanewise/ in XDG_CACHE_HOME or ~/.cache, else empty.
  static std::filesystem::path defaultDirectory();
  /// LANEWISE_CACHE_MAX_MB, else 1 GB. A malformed one is bad input.
  static uint64_t defaultMaxBytes();
  /// The process's cache, in the default directory as of the first call.
  static Cache &global();

  [[nodiscard]] const std::filesystem::path &directory() const { return root; }

  /// The artifact for `key` (from makeKey) as built by `toolchain`. On a miss, one of the threads
  /// and processes that ask calls `build`; if it throws, so do this process's and nothing is kept.
  Entry get(const std::string &key, const std::string &toolchain,
            const std::function<Artifact()> &build);

  /// How often this cache has called a `build`.
  [[nodiscard]] int64_t compileCount() const { return compiles; }

  /// The entries on disk, by name. This and `clear` throw Error for a directory they cannot use.
  [[nodiscard]] std::vector<CacheEntry> list() const;
  /// What is wrong with an entry; empty if it is sound.
  static std::string verify(const CacheEntry &entry);
  /// Removes the entries, half-written ones and locks, and no other file. Returns the entries.
  std::vector<CacheEntry> clear();

private:
  /// An entry that a thread is fetching. In the child of a fork that thread is gone.
  struct Pending {
    std::shared_future<Entry> entry;
    uint64_t forkDepth = 0;
  };

  struct Kept {
    Entry entry;
    uint64_t askedFor = 0;
  };

  void keep(const std::string &name, const Entry &entry);
  Artifact loadOrBuild(const std::string &name, const std::function<Artifact()> &build);
  void store(const std::string &name, const Artifact &artifact);
  /// Returns whether `action` worked. The first failure prints a warning.
  bool tryOnDisk(const std::function<void()> &action);

  std::filesystem::path root;
  uint64_t limit;
  std::map<std::string, Kept> entries; ///< This and the next two are guarded by `forkMutex`.
  std::map<std::string, Pending> pending;
  uint64_t requests = 0;
  std::atomic<int64_t> compiles = 0;
  std::atomic<bool> warned = false;
};

} // namespace lanewise
