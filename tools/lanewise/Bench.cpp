#include "runtime/Error.h"
#include "tools/harness/Operation.h"
#include "tools/harness/Timing.h"
#include "tools/lanewise/Flags.h"

#include <nlohmann/json.hpp>

#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>

namespace lanewise::cli {
namespace {

using Json = nlohmann::ordered_json;

struct Rates {
  double copy = 0;            ///< Bytes a second, measured in this run.
  std::optional<double> gemm; ///< FLOP a second, never measured in this run.
  std::string gemmSource = "unknown";
};

struct Result {
  std::string spec;
  double compileSeconds = 0;
  bool cached = false;
  harness::Timing timing;
  reference::Work work;
  reference::CheckReport check;

  double floorSeconds(const Rates &rates) const {
    return std::max(rates.gemm ? work.flop / *rates.gemm : 0, work.bytes / rates.copy);
  }
};

Rates ratesOf(Device &device, const BenchFlags &flags) {
  /// A large bf16 matmul on an SXM card.
  constexpr double hopperGemm = 798e12;
  Rates rates{harness::measureCopyRate(device)};
  if (flags.gemmTflops)
    return {rates.copy, *flags.gemmTflops * 1e12, "given"};
  if (device.target() == "sm_90a")
    return {rates.copy, hopperGemm, "assumed"};
  return rates;
}

Result measure(const SpecFile &file, Device &device, const Settings &settings,
               const BenchFlags &flags) {
  const Spec &spec = file.spec;
  harness::Scalars scalars = settings.randomScalars(spec);
  harness::Tensors tensors = settings.tensorsToTime(spec, flags.seed);
  const harness::Operation &operation = harness::operationOf(spec);

  Result result{spec.origin};
  int64_t compiles = Cache::global().compileCount();
  auto start = std::chrono::steady_clock::now();
  CompiledKernel kernel = compileFor(device, file, flags);
  result.compileSeconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  result.cached = Cache::global().compileCount() == compiles;
  harness::Tensors before = harness::snapshot(spec, tensors);
  result.timing = harness::timeKernel(kernel, device, before, tensors, scalars);
  if (!operation.repeatable()) {
    tensors = harness::snapshot(spec, before);
    harness::runOnce(kernel, device, tensors, scalars);
  }
  result.work = operation.work(spec, tensors, scalars);
  result.check =
      harness::check(spec, before, tensors, scalars, {.budget = 1e9, .seed = flags.seed});
  return result;
}

Json toJson(const Device &device, const Rates &rates, const std::vector<Result> &results) {
  Json rows = Json::array();
  for (const Result &result : results)
    rows.push_back({{"spec", result.spec},
                    {"seconds", result.timing.seconds},
                    {"flop", result.work.flop},
                    {"bytes", result.work.bytes},
                    {"work_sampled", result.work.sampled},
                    {"floor_seconds", result.floorSeconds(rates)},
                    {"copies", result.timing.copies},
                    {"compile_seconds", result.compileSeconds},
                    {"cached", result.cached},
                    {"passed", result.check.passed()},
                    {"rows_checked", result.check.rowsChecked}});
  return {{"device", device.name()},
          {"copy_bytes_per_second", rates.copy},
          {"gemm_flop_per_second", rates.gemm ? Json(*rates.gemm) : Json()},
          {"gemm_source", rates.gemmSource},
          {"results", rows}};
}

void printRow(size_t specWidth, const std::vector<std::string> &cells) {
  std::cout << std::left << std::setw(int(specWidth)) << cells.front() << std::right;
  for (size_t i = 1; i < cells.size(); ++i)
    std::cout << ' ' << std::setw(10) << cells[i];
  std::cout << std::endl; // NOLINT(performance-avoid-endl): the next row may be long in coming.
}

void printHeading(size_t specWidth, const Device &device, const Rates &rates) {
  std::cout << describe(device.id()) << " (" << device.name() << ")\n"
            << "copy rate " << withUnit(rates.copy, "B/s") << ", measured\nmatmul rate ";
  if (rates.gemm)
    std::cout << withUnit(*rates.gemm, "FLOP/s") << ", " << rates.gemmSource << "\n\n";
  else
    std::cout << "unknown, so the floor counts bytes alone; --gemm-tflops gives it\n\n";
  printRow(specWidth,
           {"spec", "time", "TFLOP/s", "bytes/s", "floor", "time/floor", "compile", "check"});
}

void printResult(size_t specWidth, const Result &result, const Rates &rates) {
  double seconds = result.timing.seconds, floor = result.floorSeconds(rates);
  std::string about = result.work.sampled ? "~" : "";
  printRow(specWidth,
           {result.spec, withUnit(seconds, "s"), about + rounded(result.work.flop / seconds / 1e12),
            withUnit(result.work.bytes / seconds, "B/s"), withUnit(floor, "s"),
            rounded(seconds / floor),
            result.cached ? "cached" : withUnit(result.compileSeconds, "s"),
            result.check.passed() ? "passed" : "FAILED"});
}

} // namespace

int benchCommand(const BenchFlags &flags) {
  if (flags.gemmTflops && !(*flags.gemmTflops > 0 && std::isfinite(*flags.gemmTflops)))
    throw badInput("--gemm-tflops must be a positive number");
  std::vector<SpecFile> files;
  size_t specWidth = 4;
  for (const std::string &path : flags.specs) {
    files.push_back(readSpec(path));
    specWidth = std::max(specWidth, path.size());
  }
  Settings settings(flags.set, files);
  Device &device = deviceOf(flags);

  Rates rates;
  std::vector<Result> results;
  bool passed = true;
  for (const SpecFile &file : files) {
    const Result &result = results.emplace_back(measure(file, device, settings, flags));
    // After the first spec, so that a fault in the flags prints nothing but its error.
    if (results.size() == 1) {
      rates = ratesOf(device, flags);
      if (!flags.json)
        printHeading(specWidth, device, rates);
    }
    if (!flags.json)
      printResult(specWidth, result, rates);
    printFailures(result.spec, result.check);
    passed &= result.check.passed();
  }
  if (flags.json)
    std::cout << toJson(device, rates, results).dump(2, ' ', false, Json::error_handler_t::replace)
              << '\n';
  return passed ? exitDone : exitFailed;
}

} // namespace lanewise::cli
