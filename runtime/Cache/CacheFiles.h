// The files in a cache's directory: their names, and which of them to remove.
#pragma once

#include "runtime/Cache/Cache.h"

namespace lanewise::cache_files {

/// An entry's file is PREFIX-KEY-TOOLCHAIN.lwk, where KEY and TOOLCHAIN are hashes.
constexpr size_t keyDigits = 32, toolchainDigits = 16;
constexpr const char *entrySuffix = ".lwk", *lockSuffix = ".lwk.lock";

/// By name. This and `removeAll` throw Error for a directory that they cannot use.
std::vector<CacheEntry> entriesIn(const std::filesystem::path &directory);

/// Removes entries, locks, half-written entries and the tally. Returns the entries.
std::vector<CacheEntry> removeAll(const std::filesystem::path &directory);

/// Removes the least recently used entries until the rest take at most `maxBytes`, and the locks
/// and half-written entries that killed processes left long ago. A large directory is slow to list,
/// so there it makes room for many entries, and does nothing while a tally says that they fit.
void evict(const std::filesystem::path &directory, uint64_t maxBytes);

/// Adds a new entry to the tally, if the directory has one.
void countStored(const std::filesystem::path &directory, uint64_t bytes);

/// Moves an entry to the back of the queue for eviction, if the directory can be written.
void markUsed(const std::filesystem::path &entry);

} // namespace lanewise::cache_files
