// The files in a cache's directory: their names, and which of them to remove.
#pragma once

#include "runtime/Cache.h"

namespace lanewise::cache_files {

/// An entry's file is PREFIX-KEY-TOOLCHAIN.lwk, where KEY and TOOLCHAIN are hashes.
constexpr size_t keyDigits = 32, toolchainDigits = 16;
constexpr const char *entrySuffix = ".lwk", *lockSuffix = ".lwk.lock";

/// By name. This and `removeAll` throw Error for a directory that they cannot use.
std::vector<CacheEntry> entriesIn(const std::filesystem::path &directory);

/// Removes entries, locks and half-written entries. Returns the entries.
std::vector<CacheEntry> removeAll(const std::filesystem::path &directory);

/// Removes the least recently used entries until the rest take at most `maxBytes`, and the locks
/// and half-written entries that killed processes left long ago.
void evict(const std::filesystem::path &directory, uint64_t maxBytes);

/// Moves an entry to the back of the queue for eviction, if the directory can be written.
void markUsed(const std::filesystem::path &entry);

} // namespace lanewise::cache_files
