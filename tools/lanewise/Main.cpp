// The command line's grammar. CLI11 is slow to compile, so no other file includes it.
#include "lanewise/lanewise.hpp"
#include "runtime/Error.h"
#include "tools/lanewise/Commands.h"

#include <CLI/CLI.hpp>

#include <csignal>
#include <iostream>

namespace lanewise::cli {
namespace {

void addAssignments(CLI::App &command, const char *flag, Assignments &values, const char *help) {
  command.add_option(flag, values, help)->type_name("NAME=VALUE")->allow_extra_args(false);
}

void addSchedule(CLI::App &command, Assignments &schedule) {
  addAssignments(command, "--schedule", schedule, "Override a field of the schedule");
}

void addSet(CLI::App &command, Assignments &set) {
  addAssignments(command, "--set", set, "Set a scalar, or a size of the random inputs");
}

void addFlags(CLI::App &command, TargetFlags &flags) {
  command.add_option("--target", flags.target,
                     "as sm_90a, sm_80, gfx942 or cpu; by default this machine's best");
  addSchedule(command, flags.schedule);
}

void addDevice(CLI::App &command, LaunchFlags &flags) {
  command.add_option("--device", flags.device, "cpu, cuda[:N] or hip[:N]; by default a GPU if any");
}

void addDeviceAndInputs(CLI::App &command, LaunchFlags &flags) {
  addDevice(command, flags);
  addSet(command, flags.set);
  command.add_option("--seed", flags.seed, "Seed of random inputs and of a check's sample");
}

void addFlags(CLI::App &command, LaunchFlags &flags) {
  addDeviceAndInputs(command, flags);
  addSchedule(command, flags.schedule);
}

class CommandLine {
public:
  CommandLine() {
    app.set_version_flag("--version", std::string("lanewise ") + lw_version());
    app.require_subcommand(0, 1);
    app.footer("Exit codes: 0 done, 1 a failed check or device error, 2 bad input.");
    addCompile();
    addRun();
    addExplain();
    addBench();
    addTune();
    addPlan();
    addBundle();
    addCache();
    addDevice(add(app, "doctor", "Describe a device, and check a kernel of each op on it",
                  [this] { return doctorCommand(doctor); }),
              doctor);
  }

  int execute(int argc, char **argv) {
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError &error) {
      return app.exit(error) == 0 ? exitDone : exitBadInput;
    }
    if (action)
      return action();
    std::cerr << app.help();
    return exitBadInput;
  }

private:
  CLI::App &add(CLI::App &parent, const char *name, const char *help,
                const std::function<int()> &command) {
    return *parent.add_subcommand(name, help)->callback([this, command] { action = command; });
  }

  void addCompile() {
    CLI::App &command = add(app, "compile", "Compile one kernel ahead of time",
                            [this] { return compileCommand(compile); });
    command.add_option("SPEC", compile.spec, "A JSON spec, or a .mlir file")->required();
    addFlags(command, compile);
    command.add_option("--emit", compile.emit, "The stage to stop after")
        ->check(CLI::IsMember({"mlir", "tile", "llvm", "asm", "binary"}))
        ->capture_default_str();
    command.add_option("-o,--output", compile.output, "The file to write, or - for stdout");
  }

  void addRun() {
    CLI::App &command =
        add(app, "run", "Compile, cache and run a kernel", [this] { return runCommand(run); });
    command.add_option("SPEC", run.spec, "A JSON spec")->required();
    addFlags(command, run);
    command.add_option("--inputs", run.inputs, "A safetensors file; by default inputs are random");
    command.add_option("--outputs", run.outputs, "The safetensors file to write");
    command.add_flag("--check", run.check, "Compare with the float64 reference");
  }

  void addExplain() {
    CLI::App &command = add(app, "explain", "Show a spec's loads, mask tiles and schedule",
                            [this] { return explainCommand(explain); });
    command.add_option("SPEC", explain.spec, "A JSON spec")->required();
    addFlags(command, explain);
    command.add_flag("--json", explain.json, "Print JSON");
  }

  void addBench() {
    CLI::App &command = add(app, "bench", "Time kernels against the hardware's floor",
                            [this] { return benchCommand(bench); });
    command.add_option("SPEC", bench.specs, "JSON specs")->required();
    addFlags(command, bench);
    command.add_option("--gemm-tflops", bench.gemmTflops, "The device's matmul rate, in TFLOP/s");
    command.add_flag("--json", bench.json, "Print JSON");
  }

  void addTune() {
    CLI::App &command = add(app, "tune", "Time schedules, and store the fastest for later compiles",
                            [this] { return tuneCommand(tune); });
    command.add_option("SPEC", tune.spec, "A JSON spec")->required();
    addDeviceAndInputs(command, tune);
    CLI::Option *forget = command.add_flag("--forget", tune.forget, "Remove the stored tuning");
    command.add_option("--try", tune.tries, "A schedule to time, in place of the usual candidates")
        ->type_name("NAME=VALUE,...")
        ->allow_extra_args(false)
        ->excludes(forget);
  }

  void addPlan() {
    CLI::App &command = add(app, "plan", "Show how a sparse MLA's work is split among cores",
                            [this] { return planCommand(plan); });
    command.add_option("SPEC", plan.spec, "A JSON spec")->required();
    addSet(command, plan.set);
    command.add_option("--inputs", plan.inputs,
                       "A safetensors file; by default the example's sizes");
    command.add_option("--cores", plan.cores, "By default 132, or 36 for ascend");
    command.add_option("--format", plan.format, "The form to write")
        ->check(CLI::IsMember({"table", "ascend", "json"}))
        ->capture_default_str();
    command.add_option("-o,--output", plan.output, "The file to write, or - for stdout");
  }

  void addBundle() {
    CLI::App &command = add(app, "bundle", "Compile many kernels into one file to ship",
                            [this] { return bundleCommand(bundle); });
    CLI::Option *list = command.add_option("--list", bundle.list, "Show what a bundle holds");
    command.add_option("MANIFEST", bundle.manifest, "A JSON manifest")->excludes(list);
    command.add_flag("--from-cache", bundle.fromCache, "Take every spec that the cache holds")
        ->excludes(list);
    command.add_option("-o,--output", bundle.output, "The bundle to write")->excludes(list);
    command.add_option("-j,--jobs", bundle.jobs, "Kernels compiled at once; by default one a core")
        ->check(CLI::Range(1, 1024));
  }

  void addCache() {
    CLI::App &cache = *app.add_subcommand("cache", "Manage the kernel cache (LANEWISE_CACHE_DIR)");
    cache.require_subcommand(0, 1);
    add(cache, "list", "List the entries and the tunings", cacheList);
    add(cache, "verify", "Check each entry's contents", cacheVerify);
    add(cache, "clear", "Remove every entry", cacheClear);
  }

  CLI::App app{"Lanewise compiles attention and state-space kernels for GPUs and CPUs.",
               "lanewise"};
  std::function<int()> action;
  CompileFlags compile;
  RunFlags run;
  ExplainFlags explain;
  BenchFlags bench;
  TuneFlags tune;
  PlanFlags plan;
  BundleFlags bundle;
  LaunchFlags doctor;
};

int fail(const char *message, bool isBadInput) {
  std::cout.flush();
  std::cerr << message << '\n';
  return isBadInput ? exitBadInput : exitFailed;
}

} // namespace
} // namespace lanewise::cli

int main(int argc, char **argv) {
  using namespace lanewise;
  // A write past the file size limit then fails like any other, and its temporary is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    int code = cli::CommandLine().execute(argc, argv);
    return std::cout.flush() ? code : cli::fail("cannot write to standard output", true);
  } catch (const Error &error) {
    return cli::fail(error.what(), error.kind == Error::Kind::BadInput);
  } catch (const Exception &error) {
    return cli::fail(error.what(), error.status == LW_BAD_INPUT);
  } catch (const std::bad_alloc &) {
    return cli::fail("out of memory: the input is too large for this machine", true);
  } catch (const std::exception &error) {
    return cli::fail(error.what(), false);
  }
}
