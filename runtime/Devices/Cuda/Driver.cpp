#include "runtime/Devices/Cuda/Driver.h"

#include "runtime/Error.h"

#include <dlfcn.h>

namespace lanewise::cuda {
namespace {

void *openLibrary() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw badInput(std::string("no GPU: the NVIDIA driver is not installed (") + dlerror() + ")");
  return library;
}

void *findSymbol(const char *symbol) {
  static void *const library = openLibrary();
  void *address = dlsym(library, symbol);
  if (!address)
    throw badInput(std::string("the NVIDIA driver is too old: it lacks ") + symbol +
                   ", and Lanewise needs one for CUDA 12 or later");
  return address;
}

constexpr Library library = {.isHip = false, .findSymbol = findSymbol, .explain = explain};

Driver start() {
  if (const Result result = Function<unsigned>(library, "cuInit").attempt(0); result != success)
    throw badInput("no GPU: the NVIDIA driver did not start: " + explain(result));
  return Driver(library);
}

} // namespace

std::string explain(Result result) {
  const char *name = nullptr, *description = nullptr;
  Function<Result, const char **>(library, "cuGetErrorName").attempt(result, &name);
  Function<Result, const char **>(library, "cuGetErrorString").attempt(result, &description);
  if (!name || !description)
    return "CUDA error " + std::to_string(result);
  return std::string(description) + " (" + name + ")";
}

const Driver &driver() {
  static const Driver instance = start();
  return instance;
}

} // namespace lanewise::cuda
