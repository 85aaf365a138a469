#include "api/Bundles.h"

#include "runtime/Bundle/BundleTarget.h"
#include "runtime/CApi.h"
#include "runtime/Error.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <sstream>

namespace lanewise {
namespace {

std::string normalFormOf(const std::string &stored) {
  try {
    return normalise(parseSpec(stored, "bundle"));
  } catch (const Error &) {
    return {};
  }
}

template <typename Wanted>
std::shared_ptr<const Artifact> findBest(const Bundles &bundles, const Device &device,
                                         const Wanted &wanted) {
  std::shared_ptr<const Artifact> best;
  int bestFit = 0;
  for (const lw_bundle *bundle : bundles) {
    for (size_t i = 0; i < bundle->entries.size(); ++i) {
      const BundleEntry &entry = bundle->entries[i];
      const int fit = wanted(entry, bundle->specs[i]) ? fitOf(entry, device) : 0;
      if (fit > bestFit) {
        best = entry.artifact;
        bestFit = fit;
      }
    }
  }
  return best;
}

std::string withOverrides(std::string spec, const std::vector<Override> &schedule) {
  for (const auto &[name, value] : schedule)
    spec += " " + name + "=" + std::to_string(value);
  return spec;
}

} // namespace

Bundles bundlesOfEnvironment() {
  const char *paths = std::getenv("LANEWISE_BUNDLES");
  if (!paths)
    return {};
  static std::mutex mutex;
  // Never destroyed: another thread may be searching at exit.
  static auto &opened = *new std::map<std::string, lw_bundle>;
  const std::scoped_lock lock(mutex);
  Bundles bundles;
  std::istringstream list(paths);
  try {
    for (std::string path; std::getline(list, path, ':');)
      if (!path.empty())
        bundles.push_back(&opened.try_emplace(path, path).first->second);
  } catch (const Error &error) {
    throw badInput(std::string("LANEWISE_BUNDLES: ") + error.what());
  }
  return bundles;
}

std::vector<Override> overridesOf(const std::map<std::string, int64_t> &schedule) {
  std::vector<Override> overrides;
  overrides.reserve(schedule.size());
  for (const auto &[name, value] : schedule)
    overrides.push_back({name, value});
  return overrides;
}

std::shared_ptr<const Artifact> findBySpec(const Bundles &bundles, const Spec &spec,
                                           const std::map<std::string, int64_t> &schedule,
                                           const Device &device) {
  if (bundles.empty())
    return nullptr;
  const std::string normal = normalise(spec);
  const std::vector<Override> overrides = overridesOf(schedule);
  return findBest(bundles, device, [&](const BundleEntry &entry, const std::string &stored) {
    return stored == normal && entry.request.schedule == overrides;
  });
}

std::string describeRequest(const Spec &spec, const std::map<std::string, int64_t> &schedule) {
  return withOverrides(normalise(spec), overridesOf(schedule));
}

std::string describeEntry(const BundleEntry &entry) {
  std::string line = targetOf(entry);
  for (const std::string &name : entry.names)
    line += " '" + name + "'";
  return line + " " + withOverrides(entry.request.spec, entry.request.schedule);
}

std::string describeMiss(const Bundles &bundles, const std::string &wanted, const Device &device) {
  constexpr size_t maxLines = 20;
  std::string text =
      "no bundle has " + wanted + " for " + describe(device.id()) + " (" + targetOf(device) + ")";
  if (bundles.empty())
    text += "\nno bundle was given; LANEWISE_BUNDLES names them";
  for (const lw_bundle *bundle : bundles) {
    std::vector<std::string> lines(bundle->entries.size());
    std::ranges::transform(bundle->entries, lines.begin(), describeEntry);
    // The same kernel for another target says most, so it is never among those left out.
    std::ranges::sort(lines, {}, [&](const std::string &line) {
      return std::pair(line.find(wanted) == std::string::npos, std::string_view(line));
    });
    text += "\n" + bundle->path + " holds:";
    for (size_t i = 0; i < std::min(lines.size(), maxLines); ++i)
      text += "\n  " + lines[i];
    if (lines.size() > maxLines)
      text += "\n  and " + std::to_string(lines.size() - maxLines) +
              " more, which `lanewise bundle --list` shows";
  }
  return text;
}

} // namespace lanewise

using namespace lanewise;

lw_bundle::lw_bundle(std::string given) : path(std::move(given)), entries(readBundleFile(path)) {
  for (const BundleEntry &entry : entries)
    specs.push_back(normalFormOf(entry.request.spec));
}

lw_status lw_bundle_open(const char *path, lw_bundle **bundle) {
  return guarded([&] {
    requirePointer(bundle, "bundle");
    *bundle = nullptr;
    requirePointer(path, "path");
    *bundle = new lw_bundle(path);
  });
}

lw_status lw_bundle_load(const lw_bundle *bundle, const char *name, DLDevice device,
                         lw_kernel **kernel) {
  return guarded([&] {
    requirePointer(kernel, "kernel");
    *kernel = nullptr;
    requirePointer(bundle, "bundle");
    requirePointer(name, "name");
    Device &home = Device::get(device);
    const auto found = findBest({bundle}, home, [&](const BundleEntry &entry, const std::string &) {
      return std::ranges::find(entry.names, name) != entry.names.end();
    });
    if (!found)
      throw badInput(describeMiss({bundle}, std::string("'") + name + "'", home));
    *kernel = new lw_kernel(found, home);
  });
}

void lw_bundle_free(lw_bundle *bundle) { delete bundle; }
