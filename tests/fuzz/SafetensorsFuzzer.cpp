#include "tests/fuzz/Fuzzer.h"
#include "tools/harness/Safetensors.h"

#include <sys/mman.h>
#include <unistd.h>

using namespace lanewise::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const int file = memfd_create("input", 0);
  require(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) == ssize_t(size),
          "the input is written");
  accepts([] {
    lanewise::harness::SafetensorsReader reader("/proc/self/fd/" + std::to_string(file));
    for (const auto &[name, entry] : reader.entries()) {
      const auto tensor = reader.read(name);
      require(tensor.count() * bytesOf(tensor.dtype) == entry.end - entry.begin,
              "a tensor is as large as its data");
    }
  });
  return 0;
}
