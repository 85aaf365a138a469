#include "runtime/Launch/Program.h"
#include "tests/fuzz/Fuzzer.h"

#include <limits>

using namespace lanewise;
using namespace lanewise::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  using Limits = std::numeric_limits<int64_t>;
  static const Inputs inputs{{"a", 0}, {"b", 1}, {"q.size[0]", 2}};
  Program program(inputs);
  Slot result = 0;
  try {
    result = program.add(Formula(textOf(data, size)));
  } catch (const Error &) {
    return 0;
  }
  Slots slots{Limits::min(), -1, Limits::max()};
  require(result < slots.size(), "the result is in a slot");
  program.run(slots);
  return 0;
}
