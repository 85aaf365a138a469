// The variants of a state update. Each has one schedule, whose values follow one from another.
#include "templates/Kit/Schedules/Scheduler.h"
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

constexpr StringRef smallPrefix = ops::state_update::small.prefix;

int powerOfTwoFrom(int64_t value) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(value)));
}

class Rules {
public:
  Rules(lw::StateUpdateOp op, const Scheduler &scheduler)
      : op(op), target(scheduler.target), scheduler(scheduler), dim(static_cast<int>(op.getDim())),
        tokens(static_cast<int>(op.getTokens())),
        runs(static_cast<int>(op.getDstate()) / stateRun(op)) {}

  std::vector<StateSchedule> simpleVariants() const {
    const StateSchedule general = simple("general", {});
    const StateSchedule ragged = simple("per_head_ragged", {.perHead = true, .aligned = true});
    if (target.lanes == 1)
      return {ragged, general};
    const StatePromises all = {.perHead = true, .aligned = true, .regular = true};
    StateSchedule small = simple("per_head_small", all, smallPrefix);
    small.guard.require(Count(headCount()) * (int64_t{dim} * small.lanes) <=
                            Count::cores() * smallBatchThreads,
                        "the batch is small");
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
      StateSchedule s = {{name.str(), promises.guard(op)}, algorithm, promises};
      shapeTmaUpdate(
          op, s, [&](StringRef field, int chosen) { return scheduler.forcedOr(field, chosen); });
      return s;
    };
    return {variant("per_head", {.perHead = true, .aligned = true, .regular = true}),
            variant("per_channel", {.aligned = true, .regular = true}), variant("general", {})};
  }

  std::string faultOf(const StateSchedule &s) const {
    auto wrong = [&](StringRef name, int value, const Twine &rule) {
      return llvm::formatv("{0} cannot be {1} in variant {2}; it must be {3}", name, value, s.name,
                           rule.str())
          .str();
    };
    auto isPower = [](int value, int most) { return llvm::isPowerOf2_32(value) && value <= most; };
    if (const int most = std::min(target.lanes, powerOfTwoFrom(runs)); !isPower(s.lanes, most))
      return wrong("lanes", s.lanes, "a power of two up to " + Twine(most));
    if (const int most = std::min(s.lanes, mostRows); !isPower(s.rows, most))
      return wrong("rows", s.rows, "a power of two up to " + Twine(most));
    if (const int most = target.lanes == 1 ? 1 : mostThreads;
        s.threads < 1 || s.threads % target.lanes != 0 || s.threads > most)
      return wrong("threads", s.threads,
                   "a multiple of " + Twine(target.lanes) + " up to " + Twine(most));
    if (s.passes < 1)
      return wrong("passes", s.passes, "at least 1");
    if (s.unroll < 1 || tokens % s.unroll != 0)
      return wrong("unroll", s.unroll, "a divisor of tokens, " + Twine(tokens));
    if (s.algorithm == lw::Algorithm::Simple)
      return s.stages == 1 ? "" : wrong("stages", s.stages, "1");
    const std::string fault = faultOfTmaUpdate(op, s, target);
    return fault.empty() ? "" : "in variant " + s.name + ", " + fault;
  }

private:
  /// Each value follows from those before it, whether they were chosen or forced.
  StateSchedule simple(StringRef name, StatePromises promises, StringRef prefix = "") const {
    auto pick = [&](StringRef field, int chosen) {
      return scheduler.forcedOr(prefix + field, chosen);
    };
    StateSchedule s = {{name.str(), promises.guard(op)}, lw::Algorithm::Simple, promises};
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
  const Scheduler &scheduler;
  int dim, tokens;
  int runs; ///< In a state row.
};

} // namespace

LogicalResult lw::StateUpdateOp::schedule(Scheduler &scheduler) {
  if (failed(scheduler.allow<StateSchedule>(ops::state_update::form.ownFields)))
    return failure();
  const bool simple = getAlgorithm() == Algorithm::Auto || getAlgorithm() == Algorithm::Simple;
  if (!simple && !scheduler.target.tma)
    return mlir::emitError(getLoc(), "algorithm ")
           << stringifyAlgorithm(getAlgorithm()) << " needs TMA, which "
           << StringRef(scheduler.target.name) << " does not have; use simple or auto";

  const Rules rules(*this, scheduler);
  const auto faultOf = [&](const StateSchedule &s) { return rules.faultOf(s); };
  for (const StateSchedule &variant :
       simple ? rules.simpleVariants() : rules.tmaVariants(getAlgorithm())) {
    if (failed(scheduler.choose<StateSchedule>({variant}, faultOf)))
      return failure();
    scheduler.add(variant);
  }
  return success();
}

} // namespace lanewise
