#include "runtime/Devices/Hip/Runtime.h"

#include <dlfcn.h>

namespace lanewise::hip {
namespace {

void *openLibrary() {
  constexpr std::array names = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so",
                                "/opt/rocm/lib/libamdhip64.so"};
  // A caller's streams belong to the copy that it has loaded, and PyTorch brings its own.
  for (const char *name : names)
    if (void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD))
      return library;
  std::string causes;
  for (const char *name : names) {
    if (void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL))
      return library;
    causes += (causes.empty() ? "" : "; ") + std::string(dlerror());
  }
  throw badInput("no GPU: AMD's HIP runtime is not installed (" + causes + ")");
}

void *findSymbol(const char *symbol) {
  static void *const library = openLibrary();
  void *address = dlsym(library, symbol);
  if (!address)
    throw badInput(std::string("AMD's HIP runtime is too old: it lacks ") + symbol +
                   ", and Lanewise needs ROCm 6 or later");
  return address;
}

std::string explain(Result result) {
  // HIP keeps the thread's last error, which the caller's next check would take for its own.
  reinterpret_cast<Result (*)()>(findSymbol("hipGetLastError"))();
  auto text = [&](const char *symbol) -> std::string {
    return reinterpret_cast<const char *(*)(Result)>(findSymbol(symbol))(result);
  };
  return text("hipGetErrorString") + " (" + text("hipGetErrorName") + ")";
}

constexpr Library library = {.isHip = true, .findSymbol = findSymbol, .explain = explain};

Runtime start() {
  Result result = Function<unsigned>(library, "hipInit").attempt(0);
  // Some releases start without a card, and say so only when asked for the count.
  if (int count = 0; result == success)
    result = Function<int *>(library, "hipGetDeviceCount").attempt(&count);
  if (result != success)
    throw badInput("no GPU: AMD's HIP runtime did not start: " + explain(result));
  return Runtime(library);
}

} // namespace

const Runtime &runtime() {
  static const Runtime instance = start();
  return instance;
}

} // namespace lanewise::hip
