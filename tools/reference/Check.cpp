#include "tools/reference/Check.h"

#include "tools/reference/Attention.h"
#include "tools/reference/Parallel.h"

#include <cmath>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <set>
#include <sstream>
#include <utility>

namespace lanewise::reference {
namespace {

/// What a check keeps of a row: enough to find the first wrong one once the tolerance is known.
struct RowErrors {
  double out = 0, plain = 0, rounding = 0;
  double lse = 0, lseBound = 0;
  std::string strayLoad;
};

/// Infinite for NaN on either side, so that it never passes.
double distance(double got, double want) {
  if (got == want)
    return 0;
  return std::isnan(got - want) ? INFINITY : std::abs(got - want);
}

std::string describe(const char *tensor, const Row &row, std::optional<size_t> d, double got) {
  std::ostringstream text;
  text.precision(9);
  text << tensor << " at b=" << row.b << ", h=" << row.h << ", q=" << row.q;
  if (d)
    text << ", d=" << *d;
  text << " is " << got;
  return text.str();
}

std::string describeWanted(double want, double tolerance) {
  std::ostringstream text;
  text.precision(9);
  text << "; the reference is " << want;
  text.precision(3);
  text << " and the tolerance " << tolerance;
  return text.str();
}

class Checker {
public:
  explicit Checker(const Call &call)
      : call(call), mask(parseMask(call.spec)), score(parseScore(call.spec)) {}

  CheckReport run(const CheckOptions &options) {
    checkLengths();
    chooseRows(options);
    measureRows();
    summarise();
    findWrongOut();
    findWrongLse();
    if (report.mismatches.empty() && report.rowsChecked < report.rows)
      findNaN();
    return report;
  }

private:
  void checkLengths() {
    if (!call.find("kv_lens"))
      return;
    for (int64_t b = 0; b < call.batch && report.inputFaults.empty(); ++b)
      if (int64_t length = call.statedKvLen(b); length < 0 || length > call.kvSize)
        report.inputFaults.push_back("kv_lens[" + std::to_string(b) + "] is " +
                                     std::to_string(length) + ", outside [0, " +
                                     std::to_string(call.kvSize) + "]");
  }

  /// All rows, or the first, the last and a seeded sample of the others; in order.
  void chooseRows(const CheckOptions &options) {
    constexpr double softmaxCost = 64, nodeCost = 8, fewestRows = 16;
    double keyCost = call.spec.headDim + call.spec.vHeadDim + softmaxCost +
                     nodeCost * double(mask.nodes.size() + score.nodes.size());
    double keys = double(call.kvSize + Sequence::blockKeys);
    double affordable = std::max(options.budget / (keyCost * keys), fewestRows);
    report.rows = call.rowCount();
    if (affordable >= double(report.rows)) {
      rows.resize(report.rows);
      std::iota(rows.begin(), rows.end(), 0);
    } else {
      std::mt19937_64 random(options.seed);
      std::set<int64_t> sample = {0, report.rows - 1};
      while (sample.size() < size_t(affordable))
        sample.insert(int64_t(random() % report.rows));
      rows.assign(sample.begin(), sample.end());
    }
    report.rowsChecked = int64_t(rows.size());
  }

  /// A task is a few rows of one sequence, which is loaded by its first task and freed by its last.
  void measureRows() {
    struct Shared {
      std::once_flag once;
      std::optional<Sequence> sequence;
    };
    struct Task {
      size_t begin, end;
      std::shared_ptr<Shared> shared;
    };
    constexpr size_t taskRows = 16;
    auto sequenceOf = [&](size_t i) {
      Row row = call.row(rows[i]);
      return std::pair(row.b, call.kvHeadOf(row));
    };
    std::vector<Task> tasks;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (i == 0 || sequenceOf(i) != sequenceOf(i - 1))
        tasks.push_back({i, i, std::make_shared<Shared>()});
      else if (i - tasks.back().begin == taskRows)
        tasks.push_back({i, i, tasks.back().shared});
      ++tasks.back().end;
    }
    errors.resize(rows.size());
    parallelFor(int64_t(tasks.size()), [&](int64_t t) {
      std::shared_ptr<Shared> shared = std::move(tasks[t].shared);
      std::call_once(shared->once,
                     [&] { shared->sequence.emplace(call, call.row(rows[tasks[t].begin])); });
      RowAttention attention(call, mask, score);
      for (size_t i = tasks[t].begin; i < tasks[t].end; ++i) {
        Row row = call.row(rows[i]);
        errors[i] = measure(row, attention.attend(row, *shared->sequence));
      }
    });
  }

  std::vector<float> outOf(const Row &row) const {
    return loadVector(call.spec.dtype, call.out(row), call.spec.vHeadDim);
  }

  double lseOf(const Row &row) const { return loadReal(DType::F32, call.lse(row)); }

  /// A unit in the last place of an output, and one of its float32 sum. Terms that cancel still
  /// round at their own size.
  double roundingOf(double out, double uncancelled) const {
    DType dtype = call.spec.dtype;
    double stored = out == 0 ? 0 : std::max(epsilonOf(dtype) * std::abs(out), tinyOf(dtype));
    return stored + epsilonOf(DType::F32) * uncancelled;
  }

  RowErrors measure(const Row &row, const RowResult &want) const {
    RowErrors found{.lseBound = want.lseBound, .strayLoad = want.strayLoad};
    std::vector<float> got = outOf(row);
    for (size_t d = 0; d < got.size(); ++d) {
      found.out = std::max(found.out, distance(got[d], want.out[d]));
      // What is not finite must not widen the tolerance.
      if (double plain = distance(want.plainOut[d], want.out[d]); std::isfinite(plain))
        found.plain = std::max(found.plain, plain);
      if (double rounding = roundingOf(want.out[d], want.uncancelled); std::isfinite(rounding))
        found.rounding = std::max(found.rounding, rounding);
    }
    if (call.lse(row))
      found.lse = distance(lseOf(row), want.lse);
    return found;
  }

  void summarise() {
    double worstLse = 0;
    bool strayed = false;
    for (const RowErrors &row : errors) {
      report.outError = std::max(report.outError, row.out);
      report.plainError = std::max(report.plainError, row.plain);
      report.outRounding = std::max(report.outRounding, row.rounding);
      if (row.lse > 0 && row.lse / row.lseBound > worstLse) {
        worstLse = row.lse / row.lseBound;
        report.lseError = row.lse;
        report.lseBound = row.lseBound;
      }
      if (!row.strayLoad.empty() && !std::exchange(strayed, true))
        report.inputFaults.push_back(row.strayLoad);
    }
  }

  /// The first checked row whose errors satisfy `wrong`, with its reference.
  template <class Wrong> std::optional<std::pair<Row, RowResult>> firstRow(Wrong wrong) const {
    auto found = std::ranges::find_if(errors, wrong);
    if (found == errors.end())
      return std::nullopt;
    Row row = call.row(rows[found - errors.begin()]);
    return std::pair(row, RowAttention(call, mask, score).attend(row, Sequence(call, row)));
  }

  void findWrongOut() {
    double tolerance = report.outTolerance();
    auto found = firstRow([&](const RowErrors &row) { return row.out > tolerance; });
    if (!found)
      return;
    const auto &[row, want] = *found;
    std::vector<float> got = outOf(row);
    size_t d = 0;
    while (distance(got[d], want.out[d]) <= tolerance)
      ++d;
    report.mismatches.push_back(describe("out", row, d, got[d]) +
                                describeWanted(want.out[d], tolerance));
  }

  void findWrongLse() {
    auto found = firstRow([](const RowErrors &row) { return row.lse > row.lseBound; });
    if (!found)
      return;
    const auto &[row, want] = *found;
    report.mismatches.push_back(describe("lse", row, {}, lseOf(row)) +
                                describeWanted(want.lse, want.lseBound));
  }

  void findNaN() {
    for (int64_t i = 0; i < report.rows && report.mismatches.empty(); ++i) {
      Row row = call.row(i);
      std::vector<float> got = outOf(row);
      auto found = std::ranges::find_if(got, [](float x) { return std::isnan(x); });
      if (found != got.end())
        report.mismatches.push_back(describe("out", row, found - got.begin(), *found));
      if (call.lse(row) && std::isnan(lseOf(row)))
        report.mismatches.push_back(describe("lse", row, {}, lseOf(row)));
    }
  }

  const Call &call;
  Mod mask, score;
  std::vector<int64_t> rows;
  std::vector<RowErrors> errors; ///< One for each of `rows`.
  CheckReport report;
};

} // namespace

CheckReport check(const Call &call, const CheckOptions &options) {
  return Checker(call).run(options);
}

} // namespace lanewise::reference
