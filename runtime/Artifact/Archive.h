// Structs as bytes. Every number takes 8 little-endian bytes, a string or list starts with its
// length, and a choice with its index. `Layout::fields(io, x)` lists a struct's fields for both
// directions. Stored bundles depend on this encoding, so it never changes.
#pragma once

#include "runtime/Artifact/Artifact.h"
#include "runtime/Error.h"
#include "runtime/Artifact/Sha256.h"

#include <bit>
#include <limits>

namespace lanewise::archive {

template <typename Layout> class Writer {
public:
  template <typename... T> void operator()(const T &...values) { (write(values), ...); }

  std::string bytes;

private:
  template <typename T> void write(const T &value) {
    if constexpr (std::is_class_v<T>)
      Layout::fields(*this, value);
    else
      for (int shift = 0; shift < 64; shift += 8)
        bytes += static_cast<char>(static_cast<uint64_t>(value) >> shift);
  }

  void write(double value) { write(std::bit_cast<int64_t>(value)); }

  void write(const std::string &text) {
    write(text.size());
    bytes += text;
  }

  template <typename T> void write(const std::vector<T> &items) {
    write(items.size());
    for (const T &item : items)
      write(item);
  }

  template <typename A, typename B> void write(const std::variant<A, B> &either) {
    write(either.index());
    std::visit([this](const auto &value) { this->write(value); }, either);
  }
};

template <typename Layout> class Reader {
public:
  explicit Reader(std::string_view bytes) : rest(bytes) {}

  template <typename... T> void operator()(T &...values) { (read(values), ...); }

  std::string_view take(uint64_t count) {
    if (count > rest.size())
      throw badInput("it is cut off");
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }

  uint64_t word() {
    uint64_t value = 0;
    const std::string_view bytes = take(8);
    for (size_t i = 0; i < bytes.size(); ++i)
      value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
    return value;
  }

  std::string_view rest;

private:
  template <typename T> T upTo(T most) {
    const uint64_t value = word();
    if (value > static_cast<uint64_t>(most))
      throw badInput("a field is out of range");
    return static_cast<T>(value);
  }

  template <typename T> void read(T &value) { Layout::fields(*this, value); }
  void read(bool &value) { value = upTo(true); }
  void read(int &value) { value = upTo(std::numeric_limits<int>::max()); }
  void read(DType &value) { value = upTo(DType::F64); }
  void read(CodeFormat &value) { value = upTo(CodeFormat::AmdCodeObject); }
  void read(int64_t &value) { value = static_cast<int64_t>(word()); }
  void read(double &value) { value = std::bit_cast<double>(word()); }
  void read(std::string &text) { text = take(word()); }

  /// Grows item by item, so a false count runs out of input before it runs out of memory.
  template <typename T> void read(std::vector<T> &items) {
    for (uint64_t count = word(); count > 0; --count)
      read(items.emplace_back());
  }

  template <typename A, typename B> void read(std::variant<A, B> &either) {
    if (upTo(true))
      read(either.template emplace<B>());
    else
      read(either.template emplace<A>());
  }
};

inline std::string checksum(std::string_view bytes) {
  const Digest digest = sha256(bytes);
  return {digest.begin(), digest.end()};
}

} // namespace lanewise::archive
