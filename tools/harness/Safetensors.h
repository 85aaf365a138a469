// The safetensors format: an 8-byte little-endian length, a JSON header of that length, and the
// tensors' row-major data with no gaps.
#pragma once

#include "tools/harness/Files.h"
#include "tools/harness/HostTensor.h"

namespace lanewise::harness {

class SafetensorsReader {
public:
  struct Entry {
    std::string dtype; ///< As the format spells it: "BF16".
    Dims shape;
    int64_t begin = 0, end = 0; ///< Bytes from the start of the data.
  };

  /// Checks the whole header against the file. A fault is bad input that names it.
  explicit SafetensorsReader(std::string given);

  const std::map<std::string, Entry> &entries() const { return index; }

  /// `name` is one of the entries. A dtype that Lanewise lacks is bad input.
  HostTensor read(const std::string &name);

private:
  [[noreturn]] void fail(const std::string &cause) const;
  void readBytes(int64_t offset, void *to, int64_t bytes);
  void parseHeader(const std::string &header);
  void checkSize(const std::string &tensor, const Entry &entry) const;
  void checkTiling(int64_t dataBytes) const;

  std::string path;
  FileHandle file;
  int64_t dataStart = 0;
  std::map<std::string, Entry> index;
};

/// A name from a file, in quotes and with control characters escaped.
std::string quote(const std::string &name);

/// Writes dense tensors and commits the file.
void writeSafetensors(OutputFile &file, const Tensors &tensors);

} // namespace lanewise::harness
