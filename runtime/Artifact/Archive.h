// Structs as bytes. Every number takes 8 little-endian bytes, a string or list starts with its
// length, and a choice with its index. Stored bundles depend on this encoding, so it never changes.
#pragma once

#include "runtime/Artifact/Artifact.h"
#include "runtime/Artifact/Sha256.h"
#include "runtime/Error.h"

#include <bit>
#include <concepts>
#include <limits>

namespace lanewise::archive {

/// Lists each struct's fields, for both directions; `T` is const when writing. This is format 1 of
/// bundles. A field that an artifact gains needs a format 2, and a default that means what these
/// meant.
template <typename Archive, typename T> void fields(Archive &io, T &x) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::same_as<Plain, Override>)
    io(x.name, x.value);
  else if constexpr (std::same_as<Plain, KernelRequest>)
    io(x.spec, x.schedule, x.architecture);
  else if constexpr (std::same_as<Plain, TensorParam>)
    io(x.name, x.dtype, x.rank, x.optional, x.written, x.inPlaceOf, x.lackedAxes, x.mayBeI64);
  else if constexpr (std::same_as<Plain, ScalarParam>)
    io(x.name, x.fallback);
  else if constexpr (std::same_as<Plain, Check>)
    io(x.subject, x.holds, x.message);
  else if constexpr (std::same_as<Plain, TensorMap>)
    io(x.dtype, x.address, x.sizes, x.byteStrides, x.box);
  else if constexpr (std::same_as<Plain, WordArg>)
    io(x.value);
  else if constexpr (std::same_as<Plain, Kernel>)
    io(x.name, x.format, x.code, x.grid, x.threads, x.sharedBytes, x.args, x.registers,
       x.spillBytes, x.serialised, x.startsEarly, x.ptx);
  else if constexpr (std::same_as<Plain, Variant>)
    io(x.name, x.schedule, x.guard, x.workspaceBytes, x.kernels);
  else
    io(x.target, x.signature.tensors, x.signature.scalars, x.signature.checks, x.variants);
}

template <auto... Values> constexpr bool countFromZero() {
  int next = 0;
  return ((static_cast<int>(Values) == next++) && ...);
}

static_assert(countFromZero<DType::Bool, DType::U8, DType::I8, DType::I16, DType::I32, DType::I64,
                            DType::F8E4M3, DType::F16, DType::BF16, DType::F32, DType::F64>() &&
                  countFromZero<CodeFormat::Cubin, CodeFormat::Ptx, CodeFormat::HostObject,
                                CodeFormat::AmdCodeObject>(),
              "bundles store these numbers: add a new enumerator at the end");

class Writer {
public:
  template <typename... T> void operator()(const T &...values) { (write(values), ...); }

  std::string bytes;

private:
  template <typename T> void write(const T &value) {
    if constexpr (std::is_class_v<T>)
      fields(*this, value);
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

class Reader {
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

  template <typename T> void read(T &value) { fields(*this, value); }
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
