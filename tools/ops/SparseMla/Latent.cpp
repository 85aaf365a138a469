#include "tools/ops/SparseMla/Latent.h"

#include "tools/reference/Sequence.h"

#include <cmath>

namespace lanewise::reference {
namespace {

constexpr int exponentBias = 127, nanExponent = 255;

bool isV4(const Spec &spec) { return spec[mla::kvFormat] == 1; }

/// Where the parts of a quantised latent lie. A V3.2 token has 512 e4m3 numbers, 4 f32 scales and
/// 64 bf16 numbers. A V4 page has 448 e4m3 and 64 bf16 numbers for each token, and after them all 8
/// bytes for each, 7 of which are the exponents of its scales.
struct Parts {
  Parts(const MlaCall &call, MlaSource source, int64_t b, int64_t entry)
      : v4(isV4(call.spec)), narrow(call.latent(source, b, entry)) {
    scales = narrow + 512, plain = scales + 16;
    if (!v4)
      return;
    const int64_t pageSize = call.sources[source].cache->shape[1], slot = entry % pageSize;
    std::byte *page = narrow - slot * tokenSizeOf(call.spec);
    narrow = page + slot * 576, plain = narrow + 448, scales = page + pageSize * 576 + slot * 8;
  }

  int64_t narrowCols() const { return v4 ? 448 : 512; }
  int64_t scaledCols() const { return v4 ? 64 : 128; }

  double scale(int64_t index) const {
    if (!v4)
      return loadReal(DType::F32, scales + 4 * index);
    const int exponent = std::to_integer<int>(scales[index]);
    return exponent == nanExponent ? std::nan("") : std::ldexp(1.0, exponent - exponentBias);
  }

  bool v4;
  std::byte *narrow, *scales = nullptr, *plain = nullptr;
};

} // namespace

int64_t tokenSizeOf(const Spec &spec) {
  if (!spec[mla::kvFormat])
    return spec[key::headDim];
  return isV4(spec) ? 584 : 656;
}

std::vector<float> loadLatent(const MlaCall &call, MlaSource source, int64_t b, int64_t entry) {
  const std::byte *token = call.latent(source, b, entry);
  if (!token)
    return std::vector<float>(call.spec[key::headDim]);
  if (!call.spec[mla::kvFormat])
    return loadVector(call.spec[key::dtype], token, call.spec[key::headDim]);
  const Parts parts(call, source, b, entry);
  std::vector<float> latent = loadVector(DType::F8E4M3, parts.narrow, parts.narrowCols());
  for (int64_t col = 0; col < parts.narrowCols(); ++col)
    latent[col] =
        float(roundTo(DType::BF16, float(latent[col] * parts.scale(col / parts.scaledCols()))));
  std::ranges::copy(loadVector(DType::BF16, parts.plain, 64), std::back_inserter(latent));
  return latent;
}

void storeLatent(const MlaCall &call, MlaSource source, int64_t b, int64_t entry,
                 const std::vector<float> &latent) {
  const Parts parts(call, source, b, entry);
  for (int64_t index = 0; index < parts.narrowCols() / parts.scaledCols(); ++index) {
    // Scales differ from one group of columns to the next, and from token to token.
    const int exponent = -7 + int((entry + index) % 3);
    if (parts.v4)
      parts.scales[index] = std::byte(exponent + exponentBias);
    else
      storeReal(DType::F32, parts.scales + 4 * index, std::ldexp(1.1, exponent));
  }
  for (int64_t col = 0; col < std::ssize(latent); ++col)
    if (col < parts.narrowCols())
      storeReal(DType::F8E4M3, parts.narrow + col,
                latent[col] / parts.scale(col / parts.scaledCols()));
    else
      storeReal(DType::BF16, parts.plain + 2 * (col - parts.narrowCols()), latent[col]);
}

} // namespace lanewise::reference
