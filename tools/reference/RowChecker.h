// Checks attention row by row. `AnyCall` is a Call or its like, beside which stand:
//
//     bool checkIndices(call, report)    notes faults; gives whether the result is specified
//     float queryScaleOf(call, row)      what the row's query is multiplied by
//     Sequence sequenceOf(call, row)     the keys that the row meets
//     groupOf(call, row)                 equal for the rows that share those
//     double rowCostOf(call)             1, or more where a sampled row shares them with no other
#pragma once

#include "tools/reference/Attention.h"
#include "tools/reference/Compare.h"
#include "tools/reference/Parallel.h"

#include <cmath>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <set>

namespace lanewise::reference {

template <class AnyCall> class RowChecker {
public:
  explicit RowChecker(const AnyCall &call)
      : call(call), mask(parseMask(call.spec)), score(parseScore(call.spec)) {}

  CheckReport run(const CheckOptions &options) {
    report.rows = call.rowCount();
    if (!checkIndices(call, report))
      return report;
    chooseRows(options);
    measureRows();
    summarise(errors, report);
    for (const std::string &load : strayLoads)
      if (noteFault(report, load))
        break;
    findWrongOut();
    findWrongLse();
    if (report.mismatches.empty() && report.rowsChecked < report.rows)
      findNaN();
    if (call.find("cu_seqlens_q"))
      findWrittenSpare();
    return report;
  }

private:
  static std::string describe(const char *tensor, const Row &row, std::optional<size_t> d,
                              double got) {
    return describeElement(tensor, toString(row), d, got);
  }

  static bool isPoison(const std::byte *first, size_t bytes) {
    return std::all_of(first, first + bytes,
                       [](std::byte byte) { return byte == std::byte{0xFF}; });
  }

  /// All rows, or the first, the last and a seeded sample of the others; in order.
  void chooseRows(const CheckOptions &options) {
    constexpr double softmaxCost = 64, nodeCost = 8, fewestRows = 16;
    double keyCost = call.spec[key::headDim] + call.spec[key::vHeadDim] + softmaxCost +
                     nodeCost * double(mask.nodes.size() + score.nodes.size());
    keyCost *= rowCostOf(call);
    double keys = call.scoreCount() / std::max(double(report.rows), 1.0) + Sequence::blockKeys;
    double affordable = std::max(options.budget / (keyCost * keys), fewestRows);
    if (affordable >= double(report.rows)) {
      rows.resize(report.rows);
      std::iota(rows.begin(), rows.end(), 0);
    } else {
      std::mt19937_64 random(options.seed);
      std::set<int64_t> sample = {0, report.rows - 1};
      while (sample.size() < size_t(affordable)) {
        // Half of the draws pick a sequence first, so that long ones do not crowd out the short.
        auto b = int64_t(random() % call.batch);
        int64_t first = call.firstRow(b), count = call.firstRow(b + 1) - first;
        bool bySequence = count > 0 && random() % 2 == 0;
        sample.insert(int64_t(bySequence ? first + random() % count : random() % report.rows));
      }
      rows.assign(sample.begin(), sample.end());
    }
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
    auto groupAt = [&](size_t i) { return groupOf(call, call.row(rows[i])); };
    std::vector<Task> tasks;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (i == 0 || groupAt(i) != groupAt(i - 1))
        tasks.push_back({i, i, std::make_shared<Shared>()});
      else if (i - tasks.back().begin == taskRows)
        tasks.push_back({i, i, tasks.back().shared});
      ++tasks.back().end;
    }
    errors.resize(rows.size());
    strayLoads.resize(rows.size());
    parallelFor(int64_t(tasks.size()), [&](int64_t t) {
      std::shared_ptr<Shared> shared = std::move(tasks[t].shared);
      std::call_once(shared->once,
                     [&] { shared->sequence = sequenceOf(call, call.row(rows[tasks[t].begin])); });
      RowAttention attention(call.spec, call.tensors, mask, score);
      for (size_t i = tasks[t].begin; i < tasks[t].end; ++i) {
        Row row = call.row(rows[i]);
        RowResult want =
            attention.attend(row, call.query(row), *shared->sequence, queryScaleOf(call, row));
        errors[i] = measure(row, want);
        strayLoads[i] = want.strayLoad;
      }
    });
  }

  std::vector<float> outOf(const Row &row) const {
    return loadVector(call.spec[key::dtype], call.out(row), call.spec[key::vHeadDim]);
  }

  double lseOf(const Row &row) const { return loadReal(DType::F32, call.lse(row)); }

  RowErrors measure(const Row &row, const RowResult &want) const {
    RowErrors found{.lseBound = want.lseBound};
    std::vector<float> got = outOf(row);
    for (size_t d = 0; d < got.size(); ++d)
      found.add(call.spec[key::dtype], got[d], want.out[d], want.plainOut[d], want.uncancelled);
    if (call.lse(row))
      found.lse = distance(lseOf(row), want.lse);
    return found;
  }

  /// The first checked row whose errors satisfy `wrong`, with its reference.
  template <class Wrong> std::optional<std::pair<Row, RowResult>> firstRow(Wrong wrong) const {
    auto found = std::ranges::find_if(errors, wrong);
    if (found == errors.end())
      return std::nullopt;
    Row row = call.row(rows[found - errors.begin()]);
    return std::pair(
        row, RowAttention(call.spec, call.tensors, mask, score)
                 .attend(row, call.query(row), sequenceOf(call, row), queryScaleOf(call, row)));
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

  /// Looks at the packed tokens before the first sequence and past the last.
  void findWrittenSpare() {
    const View &offsets = call.tensors.at("cu_seqlens_q");
    int64_t first = offsets.integer({0}), end = offsets.integer({call.batch});
    size_t rowBytes = size_t(call.spec[key::vHeadDim]) * bytesOf(call.spec[key::dtype]);
    for (Row row; row.q < call.qSize; ++row.q) {
      for (row.h = 0; (row.q < first || row.q >= end) && row.h < call.qHeads; ++row.h) {
        bool outKept = isPoison(call.out(row), rowBytes);
        if (outKept && (!call.lse(row) || isPoison(call.lse(row), sizeof(float))))
          continue;
        report.mismatches.push_back((outKept ? "lse at token " : "out at token ") +
                                    std::to_string(row.q) + ", h=" + std::to_string(row.h) +
                                    " belongs to no sequence, but was written");
        return;
      }
    }
  }

  const AnyCall &call;
  Mod mask, score;
  std::vector<int64_t> rows;
  std::vector<RowErrors> errors;       ///< One for each of `rows`.
  std::vector<std::string> strayLoads; ///< Likewise.
  CheckReport report;
};

} // namespace lanewise::reference
