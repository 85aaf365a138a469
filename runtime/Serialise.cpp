#include "runtime/Serialise.h"

#include "runtime/Error.h"
#include "runtime/Sha256.h"

#include <bit>
#include <concepts>
#include <limits>

namespace lanewise {
namespace {

constexpr std::string_view magic = "LANEWISE";
/// Goes up with every change to `fields`, or to the meaning of a field.
constexpr int64_t version = 3;

/// Lists each struct's fields once, for both directions. `T` is const when writing.
template <typename Archive, typename T> void fields(Archive &io, T &x) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::same_as<Plain, TensorParam>)
    io(x.name, x.dtype, x.rank, x.optional, x.written, x.inPlaceOf, x.lackedAxes, x.mayBeI64);
  else if constexpr (std::same_as<Plain, ScalarParam>)
    io(x.name, x.fallback);
  else if constexpr (std::same_as<Plain, Check>)
    io(x.subject, x.holds, x.message);
  else if constexpr (std::same_as<Plain, Signature>)
    io(x.tensors, x.scalars, x.checks);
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
    io(x.target, x.signature, x.variants);
}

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
  void read(DType &value) { value = upTo(DType::F32); }
  void read(CodeFormat &value) { value = upTo(CodeFormat::HostObject); }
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

std::string checksum(std::string_view bytes) {
  const Digest digest = sha256(bytes);
  return {digest.begin(), digest.end()};
}

} // namespace

std::string serialise(const Artifact &artifact, const std::string &label) {
  Writer header, body;
  header(version);
  body(label, artifact);
  return std::string(magic) + header.bytes + checksum(body.bytes) + body.bytes;
}

std::string serialise(const Kernel &kernel) {
  Writer writer;
  writer(kernel);
  return std::move(writer.bytes);
}

Artifact deserialise(std::string_view bytes, const std::string &label) {
  Reader reader(bytes);
  if (reader.take(magic.size()) != magic)
    throw badInput("it is not a Lanewise kernel");
  if (const uint64_t found = reader.word(); found != version)
    throw badInput("its format is version " + std::to_string(found) + ", not " +
                   std::to_string(version));
  if (const std::string_view stored = reader.take(sizeof(Digest)); stored != checksum(reader.rest))
    throw badInput("its checksum does not match");
  std::string foundLabel;
  Artifact artifact;
  reader(foundLabel, artifact);
  if (!reader.rest.empty())
    throw badInput("it has bytes past its end");
  if (foundLabel != label)
    throw badInput("it holds another kernel, " + foundLabel);
  return artifact;
}

} // namespace lanewise
