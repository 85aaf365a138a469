#include "api/Bundles.h"
#include "runtime/Artifact/Serialise.h"
#include "runtime/Cache/PrivateFiles.h"
#include "runtime/Error.h"
#include "tools/harness/Files.h"
#include "tools/lanewise/BundleBuild.h"
#include "tools/lanewise/Flags.h"

#include <algorithm>
#include <iostream>
#include <thread>

namespace lanewise::cli {
namespace {

/// Only what was asked for is taken from an entry, so code that another build made is made anew.
BundleJob jobOf(const CacheEntry &entry) {
  const Artifact artifact = deserialise(readRegularFile(entry.path), entry.name);
  if (artifact.request.spec.empty())
    throw badInput("it was not compiled from a spec");
  BundleJob job{.spec = parseSpec(artifact.request.spec, entry.name),
                .options = {artifact.target},
                .architecture = artifact.request.architecture};
  for (const auto &[name, value] : artifact.request.schedule)
    job.options.schedule[name] = value;
  return job;
}

void addCached(std::vector<BundleJob> &jobs) {
  const Cache &cache = diskCache();
  for (const CacheEntry &entry : cache.list()) {
    try {
      jobs.push_back(jobOf(entry));
    } catch (const Error &error) {
      std::cerr << "note: left out " << entry.name << ": " << error.what() << '\n';
    }
  }
  if (jobs.empty())
    throw badInput("the cache in " + cache.directory().string() + " holds no kernel to bundle");
}

void refuseOtherFile(const std::string &output) {
  if (std::error_code error; std::filesystem::exists(output, error) && !isBundleFile(output))
    throw badInput("will not replace " + output + ", which is not a bundle");
}

} // namespace

int bundleCommand(const BundleFlags &flags) {
  if (flags.list) {
    for (const BundleEntry &entry : readBundleFile(*flags.list))
      std::cout << describeEntry(entry) << '\n';
    return exitDone;
  }
  if (!flags.manifest && !flags.fromCache)
    throw badInput("give a manifest, --from-cache or --list");
  if (!flags.output || *flags.output == "-")
    throw badInput("name the bundle's file with -o");
  std::vector<BundleJob> jobs;
  if (flags.manifest)
    jobs = readManifest(*flags.manifest);
  if (flags.fromCache)
    addCached(jobs);
  refuseOtherFile(*flags.output);
  harness::OutputFile file(*flags.output);

  const int cores = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  const std::vector<BundleEntry> entries = buildEntries(jobs, flags.jobs > 0 ? flags.jobs : cores);
  for (const BundleEntry &entry : entries)
    if (notePtx(*entry.artifact, "bundle"))
      break;
  const std::string bytes = writeBundle(entries);
  file.write(bytes);
  // Compiling takes long enough for a file to have appeared.
  refuseOtherFile(*flags.output);
  file.commit();
  std::cout << "wrote " << counted(std::ssize(entries), "kernel", "kernels") << " ("
            << withUnit(double(bytes.size()), "B") << ") to " << *flags.output << '\n';
  return exitDone;
}

} // namespace lanewise::cli
