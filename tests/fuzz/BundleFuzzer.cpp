#include "runtime/Bundle/Bundle.h"
#include "tests/fuzz/Fuzzer.h"
#include "tests/fuzz/Stored.h"

using namespace lanewise;
using namespace lanewise::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const std::string bytes = withChecksum(textOf(data, size));
  std::vector<BundleEntry> entries;
  if (!accepts([&] { entries = readBundle(bytes); }))
    return 0;
  for (const BundleEntry &entry : entries)
    exercise(entry.artifact);
  return 0;
}
