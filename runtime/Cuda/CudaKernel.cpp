#include "runtime/Cuda/CudaDevice.h"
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

/// `words` holds the address, the sizes, the byte strides of all axes but the first, and the box.
void encode(const TensorMap &map, const int64_t *words, EncodedMap &encoded) {
  const size_t rank = map.sizes.size();
  const int64_t *sizeWords = words + 1, *strideWords = sizeWords + rank;
  const int64_t *boxWords = strideWords + rank - 1;
  if (std::count(sizeWords, sizeWords + rank, 0) > 0) {
    encoded = {};
    return;
  }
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

Handle loadModule(const Kernel &kernel, bool fromPtx) {
  std::array<char, 4096> log{};
  std::array<int, 2> options = {jitErrorLog, jitErrorLogBytes};
  std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
  Handle module = nullptr;
  const Result result =
      driver().loadModule.attempt(&module, (fromPtx ? kernel.ptx : kernel.code).c_str(),
                                  options.size(), options.data(), values.data());
  if (result != success)
    throw Error(Error::Kind::Device, "the driver cannot load kernel '" + kernel.name + "': " +
                                         explain(result) + (log[0] ? "\n" : "") + log.data());
  return module;
}

class CudaKernel final : public LoadedKernel {
public:
  CudaKernel(Handle context, const Kernel &kernel, bool fromPtx)
      : context(context), threads(kernel.threads), sharedBytes(kernel.sharedBytes),
        args(kernel.args) {
    const ContextScope scope(context);
    driver().getFunction(&function, loadModule(kernel, fromPtx), kernel.name.c_str());
    driver().setFunctionAttribute(function, maxDynamicSharedBytes, kernel.sharedBytes);
  }

  void launch(int32_t blocks, std::span<const int64_t> words, void *stream,
              bool early) const override {
    const ContextScope scope(context);
    std::array<EncodedMap, maxTensorMaps> maps;
    std::array<void *, maxKernelArgs> params;
    EncodedMap *nextMap = maps.data();
    const int64_t *word = words.data();
    for (size_t i = 0; i < args.size(); ++i) {
      if (const auto *map = std::get_if<TensorMap>(&args[i])) {
        encode(*map, word, *nextMap);
        params[i] = nextMap++;
        word += 3 * map->sizes.size();
      } else {
        // The driver reads as many low bytes as the parameter has.
        params[i] = const_cast<int64_t *>(word++);
      }
    }
    const LaunchAttribute overlap{programmaticStreamSerialisation, {1}};
    const LaunchConfig config{static_cast<unsigned>(blocks),
                              1,
                              1,
                              threads,
                              1,
                              1,
                              sharedBytes,
                              stream,
                              &overlap,
                              early ? 1U : 0U};
    driver().launch(&config, function, params.data(), nullptr);
  }

private:
  Handle context;
  Handle function = nullptr;
  unsigned threads, sharedBytes;
  std::vector<KernelArg> args;
};

} // namespace

std::shared_ptr<const LoadedKernel> loadKernel(Handle context, const Kernel &kernel, bool fromPtx) {
  if (kernel.format != CodeFormat::Cubin && kernel.format != CodeFormat::Ptx)
    throw badInput("kernel '" + kernel.name + "' is not code for an NVIDIA GPU");
  return std::make_shared<CudaKernel>(context, kernel, fromPtx);
}

} // namespace lanewise::cuda
