// Reading and writing files. Every failure is bad input that names the file and the cause.
#pragma once

#include <cstddef>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace lanewise::harness {

using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;

FileHandle openToRead(const std::string &path);

/// Refuses a file of more than `limit` bytes without reading it all.
std::string readFile(const std::string &path, size_t limit);

/// A file that appears whole, on `commit`, or not at all. A link is followed and kept. A pipe or a
/// device cannot be replaced, so it is written directly.
class OutputFile {
public:
  /// Fails at once for a path that cannot be written, before any work is spent on its contents.
  explicit OutputFile(std::string given);
  ~OutputFile();
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;

  void write(std::string_view bytes);
  void commit();

private:
  [[noreturn]] void fail(int cause) const;
  void open();

  std::string path, destination;
  std::string temporary; ///< Empty when there is none to remove.
  FileHandle file{nullptr, std::fclose};
};

} // namespace lanewise::harness
