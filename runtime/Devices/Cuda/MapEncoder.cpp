#include "runtime/Devices/Cuda/MapEncoder.h"

#include "runtime/Error.h"

#include <algorithm>

namespace lanewise::cuda {
namespace {

int mapType(DType type) {
  switch (type) {
  case DType::Bool:
  case DType::U8:
  case DType::I8:
  case DType::F8E4M3:
    return mapU8;
  case DType::I16:
    return mapU16;
  case DType::I32:
    return mapI32;
  case DType::I64:
  case DType::F64:
    return mapI64;
  case DType::F16:
    return mapF16;
  case DType::BF16:
    return mapBF16;
  case DType::F32:
    break;
  }
  return mapF32;
}

void encodeAfresh(const TensorMap &map, const int64_t *words, EncodedMap &encoded) {
  const size_t rank = map.sizes.size();
  const int64_t *sizeWords = words + 1, *strideWords = sizeWords + rank;
  const int64_t *boxWords = strideWords + rank - 1;
  // A stride that is never taken must still be a multiple of 16; a padded row is a natural one.
  const uint64_t unusedStride = (sizeWords[0] * bytesOf(map.dtype) + 15) / 16 * 16;
  std::array<uint64_t, maxMapRank> sizes{}, strides{};
  std::array<uint32_t, maxMapRank> box{}, steps{};
  for (size_t axis = 0; axis < rank; ++axis) {
    sizes[axis] = sizeWords[axis];
    box[axis] = boxWords[axis];
    steps[axis] = 1;
    if (axis > 0)
      strides[axis - 1] = sizeWords[axis] == 1 ? unusedStride : strideWords[axis - 1];
  }
  const Result result = driver().encodeMap.attempt(
      &encoded, mapType(map.dtype), rank, reinterpret_cast<void *>(words[0]), sizes.data(),
      strides.data(), box.data(), steps.data(), interleaveNone, swizzle128, promoteL2By128,
      fillZeros);
  if (result == success)
    return;
  std::string values;
  for (size_t i = 1; i < 3 * rank; ++i)
    values += " " + std::to_string(words[i]);
  throw Error(Error::Kind::Device, "the driver refused the tensor map of " + map.address +
                                       " (sizes, byte strides and box:" + values +
                                       "): " + explain(result));
}

} // namespace

void MapEncoder::encode(const int64_t *words, EncodedMap &encoded) const {
  if (std::count(words + 1, words + 1 + map.sizes.size(), 0) > 0) {
    encoded = {};
    return;
  }
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (lock && reuse(words, encoded))
    return;
  encodeAfresh(map, words, encoded);
  if (lock) {
    last = encoded;
    std::copy_n(words, wordCount(), lastWords.begin());
  }
}

bool MapEncoder::reuse(const int64_t *words, EncodedMap &encoded) const {
  // It is left to a whole encoding to refuse an address.
  const int64_t address = words[0];
  if (address <= 0 || address % 16 != 0 ||
      !std::equal(words + 1, words + wordCount(), lastWords.begin() + 1))
    return false;
  encoded = last;
  return address == lastWords[0] ||
         driver().replaceMapAddress.attempt(&encoded, reinterpret_cast<void *>(address)) == success;
}

} // namespace lanewise::cuda
