#include "tools/lanewise/BundleBuild.h"

#include "api/Bundles.h"
#include "api/Jit.h"
#include "compiler/Threads.h"
#include "runtime/Bundle/BundleTarget.h"
#include "runtime/Error.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <set>

namespace lanewise::cli {
namespace {

struct Work {
  const BundleJob *job = nullptr;
  std::set<std::string> names;
  Cache::Entry artifact;
};

/// A bar on standard error, where that is a terminal.
class Progress {
public:
  explicit Progress(size_t total) : total(total) { draw(); }
  Progress(const Progress &) = delete;
  ~Progress() {
    if (shown)
      std::cerr << "\r\033[K";
  }

  void advance() {
    const std::scoped_lock lock(mutex);
    ++done;
    draw();
  }

private:
  void draw() const {
    constexpr size_t width = 30;
    const size_t filled = width * done / std::max<size_t>(total, 1);
    if (shown)
      std::cerr << "\r[" << std::string(filled, '#') << std::string(width - filled, ' ') << "] "
                << done << '/' << total;
  }

  bool shown = isatty(STDERR_FILENO) != 0;
  size_t total, done = 0;
  std::mutex mutex;
};

/// The compiler takes its level of x86-64 from the environment, so none may be running.
void selectArchitecture(const BundleJob &job) {
  const auto *level = std::ranges::find(cpuLevels, job.architecture, &CpuLevel::architecture);
  if (level != cpuLevels.end())
    setenv("LANEWISE_CPU_ISA", std::string(level->isa).c_str(), 1);
  if (job.options.target == "cpu" && architectureOf("cpu") != job.architecture)
    throw badInput(job.spec.origin + ": " + targetOf("cpu", job.architecture) +
                   " can only be compiled on a machine that runs it");
}

void compileAll(const std::vector<Work *> &batch, size_t threads, Progress &progress) {
  std::atomic<size_t> next = 0;
  runOnThreads(std::min(threads, batch.size()), [&](size_t) {
    for (size_t i = next++; i < batch.size(); i = next++) {
      const BundleJob &job = *batch[i]->job;
      try {
        batch[i]->artifact = compileCached(job.spec, job.options);
      } catch (const Error &error) {
        next = batch.size();
        throw Error(error.kind, "cannot compile " + job.spec.origin + " for " +
                                    targetOf(job.options.target, job.architecture) + ": " +
                                    error.what());
      }
      progress.advance();
    }
  });
}

} // namespace

std::vector<BundleEntry> buildEntries(const std::vector<BundleJob> &jobs, int threads) {
  std::map<std::pair<std::string, std::string>, Work> distinct;
  for (const BundleJob &job : jobs) {
    Work &work = distinct[{describeRequest(job.spec, job.options.schedule),
                           targetOf(job.options.target, job.architecture)}];
    if (!work.job)
      work.job = &job;
    if (!job.name.empty())
      work.names.insert(job.name);
  }

  // One batch for each level of x86-64, and one for all the GPUs.
  std::map<std::string, std::vector<Work *>> batches;
  for (auto &[key, work] : distinct)
    batches[work.job->options.target == "cpu" ? work.job->architecture : ""].push_back(&work);
  // A level that this machine lacks is refused before any time is spent.
  for (const auto &[level, batch] : batches)
    selectArchitecture(*batch.front()->job);
  Progress progress(distinct.size());
  for (const auto &[level, batch] : batches) {
    selectArchitecture(*batch.front()->job);
    compileAll(batch, threads, progress);
  }

  std::vector<BundleEntry> entries;
  for (const auto &[key, work] : distinct) {
    const BundleJob &job = *work.job;
    entries.push_back({{work.names.begin(), work.names.end()},
                       {normalise(job.spec), overridesOf(job.options.schedule), job.architecture},
                       work.artifact});
  }
  return entries;
}

} // namespace lanewise::cli
