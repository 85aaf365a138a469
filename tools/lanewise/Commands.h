// The subcommands, each in a file of its own. Each returns its exit code, or throws.
#pragma once

#include "tools/harness/Text.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lanewise::cli {

using harness::counted, harness::join, harness::printFailures, harness::rounded, harness::withUnit;

constexpr int exitDone = 0, exitFailed = 1, exitBadInput = 2;

/// Values of a repeated flag, each "name=value".
using Assignments = std::vector<std::string>;

struct TargetFlags {
  std::optional<std::string> target;
  Assignments schedule;
};

struct LaunchFlags {
  std::optional<std::string> device;
  Assignments set, schedule;
  uint64_t seed = 0;
};

struct CompileFlags : TargetFlags {
  std::string spec, emit = "asm", output = "-";
};
int compileCommand(const CompileFlags &flags);

struct RunFlags : LaunchFlags {
  std::string spec;
  std::optional<std::string> inputs, outputs;
  bool check = false;
};
int runCommand(const RunFlags &flags);

struct ExplainFlags : TargetFlags {
  std::string spec;
  bool json = false;
};
int explainCommand(const ExplainFlags &flags);

struct BenchFlags : LaunchFlags {
  std::vector<std::string> specs;
  std::optional<double> gemmTflops;
  bool json = false;
};
int benchCommand(const BenchFlags &flags);

struct TuneFlags : LaunchFlags {
  std::string spec;
  std::vector<std::string> tries; ///< Each "name=value,name=value".
  bool forget = false;
};
int tuneCommand(const TuneFlags &flags);

struct PlanFlags {
  std::string spec, format = "table", output = "-";
  std::optional<std::string> inputs;
  std::optional<int64_t> cores;
  Assignments set;
};
int planCommand(const PlanFlags &flags);

struct BundleFlags {
  std::optional<std::string> manifest, output, list;
  bool fromCache = false;
  int jobs = 0; ///< 0 for one on each core.
};
int bundleCommand(const BundleFlags &flags);

int doctorCommand(const LaunchFlags &flags);

int cacheList();
int cacheVerify();
int cacheClear();

} // namespace lanewise::cli
