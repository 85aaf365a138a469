#include "compiler/Frontend/Spec.h"
#include "tests/fuzz/Fuzzer.h"

using namespace lanewise;
using namespace lanewise::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Spec spec;
  if (!accepts([&] { spec = parseSpec(textOf(data, size), "fuzz"); }))
    return 0;
  // Bundles store the normal form, and read it back as a spec.
  const std::string normal = normalise(spec);
  require(normalise(parseSpec(normal, "normal")) == normal, "the normal form is its own");
  return 0;
}
