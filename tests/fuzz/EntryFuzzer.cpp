#include "runtime/Artifact/Serialise.h"
#include "tests/fuzz/Fuzzer.h"
#include "tests/fuzz/Stored.h"

using namespace lanewise;
using namespace lanewise::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const std::string bytes = withChecksum(textOf(data, size));
  const auto artifact = std::make_shared<Artifact>();
  if (!accepts([&] { *artifact = deserialise(bytes, "seed"); }))
    return 0;
  require(serialise(*artifact, "seed") == bytes, "an entry is written as it was read");
  exercise(artifact);
  return 0;
}
