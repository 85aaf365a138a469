#include "tests/simulator/Model.h"

#include "tests/simulator/Amd/Amd.h"
#include "tests/simulator/Nvidia/Nvidia.h"
#include "tests/simulator/Scheduler.h"

#include <cstring>

namespace lanewise::simulator {
namespace {

/// Takes the map's address, sizes, byte strides and box from the front of `words`.
BoundMap bind(const TensorMap &map, const int64_t *&words) {
  BoundMap bound{
      .address = uint64_t(*words++), .byteStrides = {bytesOf(map.dtype)}, .dtype = map.dtype};
  for (std::vector<int64_t> *list : {&bound.sizes, &bound.byteStrides, &bound.box})
    while (list->size() < map.sizes.size())
      list->push_back(*words++);
  return bound;
}

const InstructionSet &instructionSetOf(const std::string &target) {
  const CudaTarget *chip = findCudaTarget(target);
  return chip ? nvidia::instructionSet(*chip) : amd::instructionSet();
}

class ModelKernel final : public LoadedKernel {
public:
  ModelKernel(Model &model, Kernel kernel) : model(model), kernel(std::move(kernel)) {}

  void launch(int32_t blocks, std::span<const int64_t> words, void *, bool early) const override {
    Grid grid{model.memory, blocks, kernel.threads, kernel.sharedBytes, early};
    const int64_t *word = words.data();
    for (const KernelArg &arg : kernel.args) {
      const auto *map = std::get_if<TensorMap>(&arg);
      grid.arguments.push_back(map ? grid.maps.size() : *word++);
      if (map)
        grid.maps.push_back(bind(*map, word));
    }
    const unsigned seed = model.seed++;
    try {
      const InstructionSet &set = instructionSetOf(model.target());
      if (kernel.threads > 1024 || kernel.sharedBytes > set.sharedBytes)
        fault("no block has ", kernel.threads, " threads and ", kernel.sharedBytes,
              " shared bytes");
      runGrid(Program(kernel.code, set), grid, model.cores(), seed);
    } catch (const Error &error) {
      fault("kernel '", kernel.name, "' on ", model.name(), " (seed ", seed, "): ", error.what());
    }
  }

private:
  Model &model;
  Kernel kernel;
};

Device &host() { return Device::get("cpu"); }

} // namespace

std::shared_ptr<const LoadedKernel> Model::load(const Kernel &kernel) {
  return std::make_shared<ModelKernel>(*this, kernel);
}

std::shared_ptr<void> Model::allocate(size_t bytes) { return host().allocate(bytes); }
void Model::upload(void *to, const void *from, size_t bytes) { std::memcpy(to, from, bytes); }
void Model::download(void *to, const void *from, size_t bytes) { std::memcpy(to, from, bytes); }
void Model::fill(void *to, uint8_t byte, size_t bytes) { std::memset(to, byte, bytes); }
std::unique_ptr<Stream> Model::newStream() { return host().newStream(); }

} // namespace lanewise::simulator
