#include "templates/StateUpdate/Candidates.h"

#include "templates/StateUpdate/Slots.h"
#include "templates/StateUpdate/Tma.h"

#include "llvm/Support/FormatVariadic.h"

#include <bit>

using namespace mlir;

namespace lanewise {
namespace {

constexpr int blockThreads = 128, mostThreads = 1024;
/// 64 bytes of state in flight for each thread keep the memory busy.
constexpr int runsInFlight = 4;
/// A full A, or a loop over tokens, takes as many registers again as the state does.
constexpr int mostElementsWhenCrowded = 16;
constexpr int mostRows = 16, mostUnrolled = 4;
/// A lone thread takes a run of rows, so that cores share few cache lines.
constexpr int lonePasses = 64;
/// A batch is small while one row a thread gives a core no more threads than this.
constexpr int smallBatchThreads = 1024;

/// What `auto` stands for.
lw::Algorithm bestAlgorithm() { return lw::Algorithm::Simple; }

int powerOfTwoFrom(int64_t value) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(value)));
}

class Rules {
public:
  Rules(lw::StateUpdateOp op, const Target &target, const Overrides &overrides)
      : op(op), target(target), overrides(overrides), dim(static_cast<int>(op.getDim())),
        tokens(static_cast<int>(op.getTokens())),
        runs(static_cast<int>(op.getDstate()) / stateRun(op)) {}

  std::vector<StateSchedule> simpleVariants() const {
    const StateSchedule general = simple("general", {});
    const StateSchedule ragged = simple("per_head_ragged", {.perHead = true, .aligned = true});
    if (target.lanes == 1)
      return {ragged, general};
    const StatePromises all = {.perHead = true, .aligned = true, .regular = true};
    StateSchedule small = simple("per_head_small", all, smallPrefix);
    small.suits = llvm::formatv("{0} * {1} <= cores * {2}", headCount(), dim * small.lanes,
                                smallBatchThreads);
    std::vector<StateSchedule> variants = {small};
    if (isBusy()) {
      StatePromises unbuffered = all;
      unbuffered.unbuffered = true;
      variants.push_back(simple("per_head_busy", unbuffered));
    }
    variants.insert(variants.end(),
                    {simple("per_head", all), ragged,
                     simple("per_channel", {.aligned = true, .regular = true}), general});
    return variants;
  }

  std::vector<StateSchedule> tmaVariants(lw::Algorithm algorithm) const {
    auto variant = [&](StringRef name, StatePromises promises) {
      StateSchedule s = {.name = name.str(), .algorithm = algorithm, .promises = promises};
      shapeTmaUpdate(
          op, s, [&](StringRef field, int chosen) { return forcedOr(overrides, field, chosen); });
      return s;
    };
    return {variant("per_head", {.perHead = true, .aligned = true, .regular = true}),
            variant("per_channel", {.aligned = true, .regular = true}), variant("general", {})};
  }

  LogicalResult check(const StateSchedule &s) const {
    auto refuse = [&](StringRef name, int value) {
      return emitError(op->getLoc(), "schedule: ")
             << name << " cannot be " << value << " in variant " << s.name << "; it must be ";
    };
    auto isPower = [](int value, int most) { return llvm::isPowerOf2_32(value) && value <= most; };
    if (const int most = std::min(target.lanes, powerOfTwoFrom(runs)); !isPower(s.lanes, most))
      return refuse("lanes", s.lanes) << "a power of two up to " << most;
    if (const int most = std::min(s.lanes, mostRows); !isPower(s.rows, most))
      return refuse("rows", s.rows) << "a power of two up to " << most;
    if (const int most = target.lanes == 1 ? 1 : mostThreads;
        s.threads < 1 || s.threads % target.lanes != 0 || s.threads > most)
      return refuse("threads", s.threads) << "a multiple of " << target.lanes << " up to " << most;
    if (s.passes < 1)
      return refuse("passes", s.passes) << "at least 1";
    if (s.unroll < 1 || tokens % s.unroll != 0)
      return refuse("unroll", s.unroll) << "a divisor of tokens, " << tokens;
    if (s.algorithm == lw::Algorithm::Simple && s.stages != 1)
      return refuse("stages", s.stages) << "1";
    if (s.algorithm != lw::Algorithm::Simple)
      if (const std::string fault = faultOfTmaUpdate(op, s, target); !fault.empty())
        return emitError(op->getLoc(), "schedule: in variant ") << s.name << ", " << fault;
    return success();
  }

private:
  /// Each value follows from those before it, whether they were chosen or forced.
  StateSchedule simple(StringRef name, StatePromises promises, StringRef prefix = "") const {
    auto pick = [&](StringRef field, int chosen) {
      return forcedOr(overrides, (prefix + field).str(), chosen);
    };
    StateSchedule s = {.name = name.str(), .promises = promises};
    s.lanes = pick("lanes", std::min(target.lanes, powerOfTwoFrom(runs)));
    s.rows =
        pick("rows", prefix == smallPrefix ? std::min(tokens > 1 ? 2 : 1, rowsFor(s)) : rowsFor(s));
    s.unroll = promises.regular ? pick("unroll", unrolled()) : 1;
    const int wanted = (dim + s.rows - 1) / std::max(s.rows, 1) * s.lanes;
    const int threads =
        std::min(blockThreads, static_cast<int>(llvm::alignTo(wanted, target.lanes)));
    s.threads = pick("threads", target.lanes == 1 ? 1 : threads);
    s.passes = pick("passes", target.lanes == 1 ? lonePasses : 1);
    s.stages = pick("stages", 1);
    return s;
  }

  /// Whether a thread computes for about as long as its state travels. It is then worth a
  /// variant that spends nothing on intermediate states.
  bool isBusy() const {
    return tokens > 1 && tokens <= mostUnrolled && !op.getStateDtype().isF32();
  }

  int rowsFor(const StateSchedule &s) const {
    const int perRow = powerOfTwoFrom((runs + s.lanes - 1) / std::max(s.lanes, 1));
    const int held = s.promises.perHead && s.promises.regular
                         ? runsInFlight
                         : mostElementsWhenCrowded / stateRun(op);
    return std::max(1, std::min({held / perRow, s.lanes, powerOfTwoFrom(dim)}));
  }

  int unrolled() const {
    int count = std::min(tokens, mostUnrolled);
    while (tokens % count != 0)
      --count;
    return count;
  }

  mutable lw::StateUpdateOp op;
  const Target &target;
  const Overrides &overrides;
  int dim, tokens;
  int runs; ///< In a state row.
};

} // namespace

FailureOr<std::vector<StateSchedule>>
scheduleStateUpdate(lw::StateUpdateOp op, const Target &target, const Overrides &overrides) {
  const lw::Algorithm algorithm =
      op.getAlgorithm() == lw::Algorithm::Auto ? bestAlgorithm() : op.getAlgorithm();
  if (algorithm != lw::Algorithm::Simple && !target.boxCopies)
    return emitError(op.getLoc(), "algorithm ")
           << lw::stringifyAlgorithm(algorithm) << " needs TMA, which " << StringRef(target.name)
           << " does not have; use simple or auto";

  const Rules rules(op, target, overrides);
  std::vector<StateSchedule> variants =
      algorithm == lw::Algorithm::Simple ? rules.simpleVariants() : rules.tmaVariants(algorithm);
  for (const StateSchedule &variant : variants)
    if (failed(rules.check(variant)))
      return failure();
  return variants;
}

} // namespace lanewise
