#include "tools/ops/StateUpdate/Check.h"

#include "tools/ops/StateUpdate/Faults.h"
#include "tools/ops/StateUpdate/Step.h"
#include "tools/reference/Compare.h"
#include "tools/reference/Parallel.h"
#include "tools/reference/Philox.h"

#include <mutex>

namespace lanewise::reference {
namespace {

/// Whether `got` is what `round`, which never falls, makes of some value within the bound. A NaN
/// passes only where the inputs give one.
template <class Round> bool isRounding(double got, Bounded want, Round round) {
  if (std::isnan(want.value))
    return std::isnan(got);
  double error = std::isfinite(want.error) ? want.error : 0;
  return round(want.value - error) <= got && got <= round(want.value + error);
}

bool isNearest(DType type, double got, Bounded want) {
  return isRounding(got, want, [&](double value) { return roundTo(type, value); });
}

/// How a subnormal uses its word is left open, so there either neighbour passes.
bool isStochastic(double got, Bounded want, uint32_t word) {
  if (std::abs(want.value) - want.error < 0x1p-14 &&
      std::abs(got - want.value) < 0x1p-24 + want.error && std::abs(got) <= 0x1p-14)
    return true;
  return isRounding(got, want,
                    [&](double value) { return roundStochastically(float(value), word); });
}

/// Where a channel's columns are stored.
struct Stored {
  const char *name, *scaleName;
  const std::byte *columns, *scale;
  int64_t offset; ///< Of its first column, for stochastic rounding.
};

/// Checks one head of one row.
class HeadCheck {
public:
  HeadCheck(const StateCall &after, const StateRow &row, int64_t h)
      : after(after), row(row), h(h), out(after.tensors.at("out")),
        state(after.tensors.at("state")), seed(after.find("rand_seed")) {}

  void compare(int64_t token, int64_t channel, Bounded result, std::span<const Bounded> columns) {
    t = token;
    d = channel;
    auto [i, j] = after.place(row, t);
    if (double got = out.get({i, j, h, d}); !isNearest(out.dtype, got, result))
      fail("out", "", got, result);
    if (int64_t slot = row.destinations[t]; slot != StateRow::none)
      compare(locate("state", "state_scale", {slot, h, d}, slot), columns);
    if (row.bufferRow != StateRow::none)
      compare(locate("intermediate_states_buffer", "intermediate_state_scales",
                     {row.bufferRow, t, h, d}, row.slot),
              columns);
  }

  std::map<std::string, std::string> mismatches; ///< The first of each tensor.

private:
  Stored locate(const char *name, const char *scaleName, std::initializer_list<int64_t> index,
                int64_t slot) const {
    const View *scales = after.find(scaleName);
    return {name, scaleName, after.tensors.at(name).at(index), scales ? scales->at(index) : nullptr,
            (state.at({slot, h, d}) - state.data) / bytesOf(state.dtype)};
  }

  void fail(const char *name, const std::string &column, double got, Bounded want) {
    if (!mismatches.contains(name))
      mismatches[name] =
          describeElement(name, describeToken(row.b, t, h) + ", d=" + std::to_string(d) + column,
                          std::nullopt, got) +
          describeWanted(want.value, want.error) + ", before it is rounded";
  }

  void compare(const Stored &stored, std::span<const Bounded> columns) {
    std::optional<double> scale;
    if (state.dtype == DType::I16 && !(scale = compareScale(stored, columns)))
      return;
    int bytes = bytesOf(state.dtype);
    for (int64_t n = 0; n < std::ssize(columns); ++n) {
      double got = loadReal(state.dtype, stored.columns + n * bytes);
      Bounded want = columns[n];
      if (scale)
        want = {want.value / *scale,
                (want.error + 3 * floatEpsilon * std::abs(want.value)) / *scale};
      if (!isStored(got, want, stored.offset + n, n))
        return fail(stored.name, ", n=" + std::to_string(n), got, want);
    }
  }

  bool isStored(double got, Bounded want, int64_t offset, int64_t n) const {
    if (state.dtype == DType::I16)
      return isRounding(got, want, [](double value) { return std::nearbyint(value); });
    if (!seed)
      return isNearest(state.dtype, got, want);
    return isStochastic(got, want,
                        roundingWord(seed->integer({0}), offset, n, after.spec[ssm::philoxRounds]));
  }

  /// Gives the stored scale, if the columns can be held to it.
  std::optional<double> compareScale(const Stored &stored, std::span<const Bounded> columns) {
    constexpr double largest = 32767;
    double got = loadReal(DType::F32, stored.scale), peak = 0, error = 0;
    for (const Bounded &column : columns) {
      // An i16 state has no way to hold these.
      if (!std::isfinite(column.value))
        return std::nullopt;
      peak = std::max(peak, std::abs(column.value));
    }
    for (const Bounded &column : columns)
      error = std::max(error, std::abs(column.value) + column.error - peak);
    Bounded want = {1};
    if (peak > 0)
      want = {peak / largest, (error + 4 * floatEpsilon * peak) / largest + 2 * leastNormal};
    // Float32 may have made every column 0.
    if (!isNearest(DType::F32, got, want) && !(got == 1 && peak <= error)) {
      fail(stored.scaleName, "", got, want);
      return std::nullopt;
    }
    // The reciprocal of a lesser scale overflows.
    return got >= leastNormal ? std::optional(got) : std::nullopt;
  }

  const StateCall &after;
  const StateRow &row;
  int64_t h, t = 0, d = 0;
  const View &out, &state, *seed;
};

} // namespace

CheckReport checkStateUpdate(const Spec &spec, const Views &before, const Views &after,
                             const Scalars &scalars) {
  StateCall call(spec, before, scalars), launched(spec, after, scalars);
  CheckReport report{.rows = std::ssize(call.rows) * call.heads};
  if (!checkIndices(call, report))
    return report;
  report.rowsChecked = report.rows;
  StateMods mods(call);
  const View &state = call.tensors.at("state"), *scales = call.find("state_scale");
  // Each is ordered by row and head, so that the first is the same for any number of threads.
  std::map<std::string, std::pair<int64_t, std::string>> mismatches, strayLoads;
  std::mutex mutex;
  parallelFor(report.rows, [&](int64_t index) {
    const StateRow &row = call.rows[index / call.heads];
    int64_t h = index % call.heads;
    HeadCheck head(launched, row, h);
    std::string strayLoad = updateHead(
        call, mods, row, h,
        [&](int64_t d, std::span<Bounded> to) { loadChannel(state, scales, row.slot, h, d, to); },
        [&](auto... result) { head.compare(result...); });
    auto keepFirst = [&](auto &firsts, const std::string &name, const std::string &text) {
      std::scoped_lock lock(mutex);
      auto &first = firsts.try_emplace(name, index, text).first->second;
      first = std::min(first, {index, text});
    };
    for (const auto &[name, text] : head.mismatches)
      keepFirst(mismatches, name, text);
    if (!strayLoad.empty())
      keepFirst(strayLoads, "", strayLoad);
  });
  for (const auto &entry : mismatches)
    report.mismatches.push_back(entry.second.second);
  for (const auto &entry : strayLoads)
    noteFault(report, entry.second.second);
  checkUntouched(call, launched, report);
  return report;
}

} // namespace lanewise::reference
