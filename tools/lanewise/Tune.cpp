#include "api/Jit.h"
#include "runtime/Cache/PrivateFiles.h"
#include "runtime/Error.h"
#include "tools/lanewise/TuneSpace.h"
#include "tools/lanewise/TuneTrial.h"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <set>
#include <sstream>

namespace lanewise::cli {
namespace {

/// A winner is this much faster than the default, and faster in every one of these timings than
/// the default is in any. Noise alone does the latter once in 70.
constexpr double margin = 1.02;
constexpr int finals = 4;

/// Equal for schedules that launch the same code in the same way.
std::string identityOf(const Variant &variant) {
  std::string text = variant.schedule + variant.workspaceBytes;
  for (const Kernel &kernel : variant.kernels) {
    text += kernel.grid + kernel.code;
    for (const KernelArg &arg : kernel.args)
      if (const auto *word = std::get_if<WordArg>(&arg))
        text += word->value;
  }
  return text;
}

int spillOf(const Variant &variant) {
  int bytes = 0;
  for (const Kernel &kernel : variant.kernels)
    bytes += kernel.spillBytes;
  return bytes;
}

void printRow(const std::string &time, const std::string &speed, const std::string &schedule) {
  std::cout << std::setw(9) << time << std::setw(8) << speed << "  " << schedule << '\n'
            << std::flush;
}

/// Keeps the fastest schedule so far, and prints a row for each that it times.
class Search {
public:
  Search(const Trial &trial, Candidate given)
      : trial(trial), standard(std::move(given)), variant(trial.variantOf(standard)),
        seen{identityOf(variant)} {
    standard.seconds = trial.time(standard);
    best = standard;
    printRow("time", "speed", "schedule of variant " + variant.name);
    printRow(withUnit(standard.seconds, "s"), "1x", "default (" + variant.schedule + ")");
  }

  /// Of schedules that the user has `given`, one that is refused is an error.
  void run(const Round &round, bool given = false) {
    for (Candidate &candidate : trial.compileAll(round)) {
      if (given && !candidate.artifact)
        throw badInput(candidate.refusal);
      const std::string name = describeTuning(candidate.tuning);
      if (const std::string why = whyNotToTime(candidate); !why.empty()) {
        if (given)
          printRow("skipped", "", name + ": " + why);
        else
          ++skipped;
        continue;
      }
      candidate.seconds = trial.time(candidate);
      printRow(withUnit(candidate.seconds, "s"),
               rounded(standard.seconds / candidate.seconds) + "x", name);
      if (candidate.seconds < best.seconds)
        best = candidate;
    }
  }

  const Tuning &fastest() const { return best.tuning; }

  /// The fastest of many timings is partly luck, so it must win again, in turns with the default.
  const Candidate *winner() const {
    if (skipped > 0)
      std::cout << "skipped " << skipped << " that are refused, spill or repeat another\n";
    if (best.artifact == standard.artifact)
      return nullptr;
    std::vector<double> ours, theirs;
    for (int i = 0; i < 2 * finals; ++i) {
      const bool isBest = i % 4 == 1 || i % 4 == 2; // ABBA, so that a drift favours neither.
      (isBest ? ours : theirs).push_back(trial.time(isBest ? best : standard));
    }
    const double speed =
        std::reduce(theirs.begin(), theirs.end()) / std::reduce(ours.begin(), ours.end());
    std::cout << "timed again, " << describeTuning(best.tuning) << " has " << rounded(speed)
              << "x the default's speed\n";
    return speed >= margin && std::ranges::max(ours) < std::ranges::min(theirs) ? &best : nullptr;
  }

private:
  std::string whyNotToTime(const Candidate &candidate) {
    constexpr int harmlessSpill = 256;
    if (!candidate.artifact)
      return candidate.refusal;
    const Variant &picked = trial.variantOf(candidate);
    if (picked.name != variant.name)
      return "these shapes would pick variant " + picked.name;
    if (spillOf(picked) > spillOf(variant) + harmlessSpill)
      return "it spills " + std::to_string(spillOf(picked)) + " bytes";
    return seen.insert(identityOf(picked)).second ? "" : "it repeats another";
  }

  const Trial &trial;
  Candidate standard, best;
  const Variant &variant;
  std::set<std::string> seen;
  int skipped = 0;
};

Round onTopOf(const Tuning &base, Round changes) {
  for (Tuning &change : changes)
    change.insert(base.begin(), base.end());
  return changes;
}

Round parseTries(const std::vector<std::string> &tries) {
  Round round;
  for (const std::string &text : tries) {
    TargetFlags flags{"cpu"};
    std::istringstream list(text + ",");
    for (std::string assignment; std::getline(list, assignment, ',');)
      flags.schedule.push_back(assignment);
    round.push_back(compileOptionsOf(flags).schedule);
  }
  return round;
}

struct Start {
  Candidate standard; ///< The picked variant's default, with the other variants' tunings.
  Tuning stored;      ///< It competes too, so that tuning again loses nothing faster.
};

Start startOf(const Spec &spec, const Trial &trial, const Tunings &tunings,
              const std::string &key) {
  const Candidate plain = trial.compileAll({Tuning()}).front();
  const std::string variant = trial.variantOf(plain).name;
  try {
    const Tuning stored = tunings.find(key), others = ofOtherVariants(spec, stored, variant);
    const Candidate kept = others.empty() ? plain : trial.compileAll({others}).front();
    if (!kept.artifact)
      throw badInput(kept.refusal);
    return {kept, stored};
  } catch (const Error &error) {
    std::cerr << "note: the stored tuning will be replaced: " << error.what() << '\n';
    return {plain};
  }
}

} // namespace

int tuneCommand(const TuneFlags &flags) {
  const SpecFile file = readSpec(flags.spec);
  const Spec &spec = file.spec;
  if (!spec.op->rounds)
    throw badInput(spec.origin + ": op " + std::string(spec.op->name) + " has no schedule to tune");
  const Settings settings(flags.set, {file});
  const Round tries = parseTries(flags.tries);
  Device &device = deviceOf(flags);
  const Tunings tunings(makePrivateDirectory(diskCache().directory()));
  const std::string key = kernelKey(spec, {device.target()});
  const bool had = tunings.has(key);
  if (flags.forget) {
    tunings.store(key, {});
    std::cout << (had ? "forgot the" : "there is no") << " tuning of " << spec.origin << " for "
              << device.target() << '\n';
    return exitDone;
  }

  const Trial trial(spec, device, settings, flags.seed);
  const Start start = startOf(spec, trial, tunings, key);
  std::cout << spec.origin << " on " << describe(device.id()) << " (" << device.name() << ")\n";
  Search search(trial, start.standard);
  search.run(onTopOf(start.standard.tuning, tries), /*given=*/true);
  if (start.stored != start.standard.tuning)
    search.run({start.stored});
  if (tries.empty())
    for (const Round &round :
         roundsFor(spec, device.target(), trial.variantOf(start.standard).name))
      search.run(onTopOf(search.fastest(), round));

  const Candidate *winner = search.winner();
  if (!winner) {
    tunings.store(key, start.standard.tuning);
    std::cout << "nothing beats the default beyond noise, so this variant "
              << (had ? "now has" : "keeps") << " it\n";
    return exitDone;
  }
  if (const reference::CheckReport report = trial.check(*winner); !report.passed()) {
    printFailures(spec.origin, report);
    std::cerr << "nothing is stored, since the winner failed its check\n";
    return exitFailed;
  }
  tunings.store(key, winner->tuning);
  std::cout << "check passed; stored " << describeTuning(winner->tuning) << " in "
            << tunings.pathOf(key).string() << '\n';
  return exitDone;
}

} // namespace lanewise::cli
