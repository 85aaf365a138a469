#include "tools/harness/Safetensors.h"

#include "runtime/Error.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <set>

namespace lanewise::harness {
namespace {

static_assert(std::endian::native == std::endian::little);

using Json = nlohmann::json;

constexpr int64_t lengthBytes = 8, maxHeaderBytes = 100'000'000;

struct StoredType {
  std::string_view name;
  int bits;
  std::optional<DType> dtype;
};

constexpr StoredType storedTypes[] = {{"BOOL", 8, DType::Bool},
                                      {"U8", 8, DType::U8},
                                      {"I8", 8, DType::I8},
                                      {"I16", 16, DType::I16},
                                      {"I32", 32, DType::I32},
                                      {"I64", 64, DType::I64},
                                      {"F8_E4M3", 8, DType::F8E4M3},
                                      {"F16", 16, DType::F16},
                                      {"BF16", 16, DType::BF16},
                                      {"F32", 32, DType::F32},
                                      {"F64", 64, DType::F64},
                                      {"U16", 16},
                                      {"U32", 32},
                                      {"U64", 64},
                                      {"C64", 64},
                                      {"F8_E5M2", 8},
                                      {"F8_E8M0", 8},
                                      {"F6_E2M3", 6},
                                      {"F6_E3M2", 6},
                                      {"F4", 4}};

const StoredType *findType(std::string_view name) {
  const StoredType *found = std::ranges::find(storedTypes, name, &StoredType::name);
  return found == std::end(storedTypes) ? nullptr : found;
}

std::optional<Dims> sizesAt(const Json &entry, const char *key) {
  if (!entry.contains(key) || !entry[key].is_array())
    return std::nullopt;
  Dims sizes;
  for (const Json &size : entry[key]) {
    if (!size.is_number_unsigned() || size.get<int64_t>() < 0)
      return std::nullopt;
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

} // namespace

std::string quote(const std::string &name) {
  std::string text = Json(name).dump();
  return "'" + text.substr(1, text.size() - 2) + "'";
}

SafetensorsReader::SafetensorsReader(std::string given)
    : path(std::move(given)), file(openToRead(path)) {
  if (fseeko(file.get(), 0, SEEK_END) != 0)
    fail("must be a regular file, not a pipe");
  int64_t fileBytes = ftello(file.get());
  if (fileBytes < lengthBytes)
    fail("cut off: it has " + std::to_string(fileBytes) + " bytes, too few for a header");
  uint64_t headerBytes = 0;
  readBytes(0, &headerBytes, lengthBytes);
  if (headerBytes > maxHeaderBytes)
    fail("not a safetensors file: its first 8 bytes are not a header's length");
  dataStart = lengthBytes + int64_t(headerBytes);
  if (dataStart > fileBytes)
    fail("cut off: the header ends at byte " + std::to_string(dataStart) + ", but the file has " +
         std::to_string(fileBytes));
  std::string header(headerBytes, '\0');
  readBytes(lengthBytes, header.data(), int64_t(headerBytes));
  parseHeader(header);
  checkTiling(fileBytes - dataStart);
}

HostTensor SafetensorsReader::read(const std::string &name) {
  const Entry &entry = index.at(name);
  std::optional<DType> dtype = findType(entry.dtype)->dtype;
  if (!dtype)
    fail("tensor " + quote(name) + " has dtype " + entry.dtype + ", which Lanewise does not take");
  HostTensor tensor(*dtype, entry.shape);
  readBytes(dataStart + entry.begin, tensor.data, entry.end - entry.begin);
  return tensor;
}

void SafetensorsReader::fail(const std::string &cause) const {
  throw badInput(path + ": " + cause);
}

void SafetensorsReader::readBytes(int64_t offset, void *to, int64_t bytes) {
  if (fseeko(file.get(), offset, SEEK_SET) != 0 ||
      std::fread(to, 1, bytes, file.get()) != size_t(bytes))
    fail("cannot read " + std::to_string(bytes) + " bytes at byte " + std::to_string(offset));
}

void SafetensorsReader::parseHeader(const std::string &header) {
  std::set<std::string> seen;
  auto watch = [&](int depth, Json::parse_event_t event, const Json &parsed) {
    if (depth > 3)
      fail("the header is nested too deeply");
    if (event == Json::parse_event_t::key && depth == 1 &&
        !seen.insert(parsed.get<std::string>()).second)
      fail("the header names " + quote(parsed.get<std::string>()) + " twice");
    return true;
  };
  const Json root = Json::parse(header, watch, /*allow_exceptions=*/false);
  if (!root.is_object())
    fail("not a safetensors file: its header is not a JSON object");
  for (const auto &item : root.items()) {
    if (item.key() == "__metadata__")
      continue;
    const Json &entry = item.value();
    std::string tensor = "tensor " + quote(item.key());
    if (!entry.contains("dtype") || !entry["dtype"].is_string())
      fail(tensor + " has no dtype");
    std::optional<Dims> shape = sizesAt(entry, "shape"), range = sizesAt(entry, "data_offsets");
    if (!shape)
      fail(tensor + " needs a shape: a list of integers from 0 up");
    if (!range || range->size() != 2 || range->front() > range->back())
      fail(tensor + " needs data_offsets: a first byte, and an end that is not before it");
    index[item.key()] = {entry["dtype"].get<std::string>(), *shape, range->front(), range->back()};
    checkSize(tensor, index[item.key()]);
  }
}

void SafetensorsReader::checkSize(const std::string &tensor, const Entry &entry) const {
  const StoredType *type = findType(entry.dtype);
  if (!type)
    fail(tensor + " has the unknown dtype " + quote(entry.dtype));
  int64_t bits = type->bits;
  for (int64_t size : entry.shape)
    if (__builtin_mul_overflow(bits, size, &bits))
      fail(tensor + " has the impossible shape " + reference::toString(entry.shape));
  if (bits / 8 != entry.end - entry.begin)
    fail(tensor + " has " + std::to_string(entry.end - entry.begin) + " bytes, but " + entry.dtype +
         " of shape " + reference::toString(entry.shape) + " needs " + std::to_string(bits / 8));
}

void SafetensorsReader::checkTiling(int64_t dataBytes) const {
  std::set<std::tuple<int64_t, int64_t, std::string>> ranges;
  for (const auto &[name, entry] : index)
    ranges.emplace(entry.begin, entry.end, quote(name));
  int64_t covered = 0;
  std::string previous;
  for (const auto &[begin, end, name] : ranges) {
    if (begin < covered)
      fail("tensors " + previous + " and " + name + " overlap");
    if (begin > covered)
      fail(std::to_string(begin - covered) + " bytes before tensor " + name +
           " belong to no tensor");
    if (end > dataBytes)
      fail("cut off: tensor " + name + " ends at byte " + std::to_string(end) +
           " of the data, but the file has " + std::to_string(dataBytes));
    covered = end;
    previous = name;
  }
  if (covered < dataBytes)
    fail("the last " + std::to_string(dataBytes - covered) + " bytes belong to no tensor");
}

void writeSafetensors(OutputFile &file, const Tensors &tensors) {
  Json header = Json::object();
  std::vector<std::string_view> parts;
  size_t offset = 0;
  // Wide elements first, so that each tensor is aligned for a reader that maps the file.
  for (int width : {8, 4, 2, 1}) {
    for (const auto &[name, tensor] : tensors) {
      if (bytesOf(tensor.dtype) != width)
        continue;
      if (tensor.strides != denseStrides(tensor.shape))
        throw Error(Error::Kind::Internal, "cannot write the strided tensor '" + name + "'");
      size_t bytes = tensor.count() * width;
      header[name] = {
          {"dtype", std::ranges::find(storedTypes, tensor.dtype, &StoredType::dtype)->name},
          {"shape", tensor.shape},
          {"data_offsets", {offset, offset + bytes}}};
      parts.emplace_back(reinterpret_cast<const char *>(tensor.data), bytes);
      offset += bytes;
    }
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  auto length = std::bit_cast<std::array<char, lengthBytes>>(uint64_t(text.size()));
  file.write({length.data(), length.size()});
  file.write(text);
  for (std::string_view part : parts)
    file.write(part);
  file.commit();
}

} // namespace lanewise::harness
