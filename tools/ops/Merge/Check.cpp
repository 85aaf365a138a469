#include "tools/ops/Merge/Check.h"

#include "tools/reference/Compare.h"
#include "tools/reference/Parallel.h"
#include "tools/reference/Sequence.h"

#include <cmath>

namespace lanewise::reference {
namespace {

/// The weights of two parts, from their lse, and the lse of both. A part of -inf has no weight.
template <class Real> struct Weights {
  Weights(Real lseA, Real lseB) : lse(std::isnan(lseB) ? lseB : std::max(lseA, lseB)) {
    if (lse == -INFINITY)
      return;
    a = std::exp(lseA - lse);
    b = std::exp(lseB - lse);
    Real sum = a + b;
    a /= sum;
    b /= sum;
    lse += std::log(sum);
  }

  Real mix(Real x, Real y) const { return a * x + b * y; }

  Real lse, a = 0, b = 0;
};

class Checker {
public:
  Checker(const Views &before, const Views &after)
      : before(before), out(after.at("out")),
        lse(after.contains("lse") ? &after.at("lse") : nullptr) {}

  CheckReport run() const {
    CheckReport report{.rows = out.shape[0] * out.shape[1] * out.shape[2]};
    std::vector<RowErrors> errors(report.rows);
    parallelFor(report.rows, [&](int64_t i) { errors[i] = measure(rowAt(i)); });
    summarise(errors, report);
    double tolerance = report.outTolerance();
    auto wrong = std::ranges::find_if(errors, [&](auto &row) { return row.out > tolerance; });
    if (wrong != errors.end())
      report.mismatches.push_back(describeOut(rowAt(wrong - errors.begin()), tolerance));
    wrong = std::ranges::find_if(errors, [](auto &row) { return row.lse > row.lseBound; });
    if (wrong != errors.end()) {
      Merged row = rowAt(wrong - errors.begin());
      report.mismatches.push_back(describeElement("lse", toString(row.index), {}, row.gotLse) +
                                  describeWanted(row.exact.lse, wrong->lseBound));
    }
    return report;
  }

private:
  struct Merged {
    Dims index;
    Weights<double> exact;
    Weights<float> plain;
    std::vector<float> a, b, got;
    double gotLse;
  };

  Merged rowAt(int64_t i) const {
    int64_t n0 = i / out.shape[2] / out.shape[1], n1 = i / out.shape[2] % out.shape[1];
    std::initializer_list<int64_t> index = {n0, n1, i % out.shape[2]};
    auto load = [&](const View &tensor) {
      return loadVector(tensor.dtype, tensor.at(index), tensor.shape[3]);
    };
    // An empty part is ignored, whatever it holds.
    auto part = [&](const char *name, double partLse) {
      return partLse == -INFINITY ? std::vector<float>(out.shape[3]) : load(before.at(name));
    };
    double lseA = before.at("lse_a").get(index), lseB = before.at("lse_b").get(index);
    return {index,
            {lseA, lseB},
            {float(lseA), float(lseB)},
            part("out_a", lseA),
            part("out_b", lseB),
            load(out),
            lse ? lse->get(index) : 0};
  }

  RowErrors measure(const Merged &row) const {
    RowErrors found;
    for (size_t d = 0; d < row.got.size(); ++d)
      found.add(out.dtype, row.got[d], row.exact.mix(row.a[d], row.b[d]),
                roundTo(out.dtype, row.plain.mix(row.a[d], row.b[d])),
                row.exact.mix(std::abs(row.a[d]), std::abs(row.b[d])));
    if (lse)
      found.lse = distance(row.gotLse, row.exact.lse);
    if (std::isfinite(row.exact.lse))
      found.lseBound = lseRounding(2, row.exact.lse);
    return found;
  }

  static std::string describeOut(const Merged &row, double tolerance) {
    size_t d = 0;
    while (distance(row.got[d], row.exact.mix(row.a[d], row.b[d])) <= tolerance)
      ++d;
    return describeElement("out", toString(row.index), d, row.got[d]) +
           describeWanted(row.exact.mix(row.a[d], row.b[d]), tolerance);
  }

  const Views &before;
  const View &out, *lse;
};

} // namespace

CheckReport checkMerge(const Views &before, const Views &after) {
  return Checker(before, after).run();
}

} // namespace lanewise::reference
