#include "runtime/Cache/Tunings.h"
#include "runtime/Error.h"
#include "tools/lanewise/Flags.h"

#include <iomanip>
#include <iostream>

namespace lanewise::cli {
namespace {

std::string summary(const std::vector<CacheEntry> &entries) {
  double bytes = 0;
  for (const CacheEntry &entry : entries)
    bytes += double(entry.bytes);
  return counted(int64_t(entries.size()), "entry", "entries") + " (" + withUnit(bytes, "B") +
         ") in " + diskCache().directory().string();
}

} // namespace

int cacheList() {
  std::vector<CacheEntry> entries = diskCache().list();
  for (const CacheEntry &entry : entries)
    std::cout << std::setw(8) << withUnit(double(entry.bytes), "B") << "  " << entry.name << '\n';
  std::cout << summary(entries) << '\n';
  const Tunings tunings(diskCache().directory());
  for (const std::string &key : tunings.keys()) {
    std::cout << "tuning " << key << ": ";
    try {
      std::cout << describeTuning(tunings.find(key)) << '\n';
    } catch (const Error &error) {
      std::cout << error.what() << '\n';
    }
  }
  return exitDone;
}

int cacheVerify() {
  std::vector<CacheEntry> entries = diskCache().list();
  int damaged = 0;
  for (const CacheEntry &entry : entries) {
    if (std::string fault = Cache::verify(entry); !fault.empty()) {
      std::cout << entry.name << ": " << fault << '\n';
      ++damaged;
    }
  }
  std::cout << damaged << " damaged of " << summary(entries) << '\n';
  return damaged == 0 ? exitDone : exitFailed;
}

int cacheClear() {
  std::string removed = summary(diskCache().clear());
  std::cout << "removed " << removed << '\n';
  return exitDone;
}

} // namespace lanewise::cli
