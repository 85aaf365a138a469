#include "runtime/Devices/Cpu/Processors.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <dlfcn.h>
#include <filesystem>
#include <link.h>
#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace lanewise {
namespace {

bool mayBind() {
  constexpr std::array names = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  return std::ranges::any_of(names, [](const char *name) { return std::getenv(name) != nullptr; });
}

/// Wheels bring copies under names of their own, such as libgomp-a34b3233.so.1.
std::vector<std::string> loadedOpenMpLibraries() {
  std::vector<const char *> paths;
  dl_iterate_phdr(
      [](dl_phdr_info *image, size_t, void *list) {
        static_cast<std::vector<const char *> *>(list)->push_back(image->dlpi_name);
        return 0;
      },
      &paths);
  std::vector<std::string> found;
  for (const char *path : paths)
    if (const std::string name = std::filesystem::path(path).filename();
        name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp"))
      found.emplace_back(path);
  return found;
}

std::vector<cpu_set_t> placesOf(const std::string &path) {
  const std::unique_ptr<void, int (*)(void *)> library(
      dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  const auto find = [&](const char *name) {
    return library ? dlsym(library.get(), name) : nullptr;
  };
  const auto count = reinterpret_cast<int (*)()>(find("omp_get_num_places"));
  const auto sizeOf = reinterpret_cast<int (*)(int)>(find("omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int *)>(find("omp_get_place_proc_ids"));
  std::vector<cpu_set_t> places(count && sizeOf && list ? count() : 0);
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> ids(sizeOf(place));
    list(place, ids.data());
    for (const int id : ids)
      CPU_SET(id, &places[place]);
  }
  return places;
}

} // namespace

Processors::Processors() {
  if (sched_getaffinity(0, sizeof set, &set) != 0 || !mayBind())
    return;
  const cpu_set_t own = set;
  const auto isOwn = [&](const cpu_set_t &place) { return CPU_EQUAL(&place, &own); };
  for (const std::string &library : loadedOpenMpLibraries())
    if (const std::vector<cpu_set_t> places = placesOf(library); std::ranges::any_of(places, isOwn))
      for (const cpu_set_t &place : places)
        CPU_OR(&set, &set, &place);
  widened = !isOwn(set);
}

int Processors::count() const {
  const int known = CPU_COUNT(&set);
  return known > 0 ? known : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void Processors::giveTo(pthread_t thread) const {
  if (widened)
    pthread_setaffinity_np(thread, sizeof set, &set);
}

} // namespace lanewise
