#include "tools/ops/AttentionBackward/Check.h"

#include "tools/ops/AttentionBackward/Gradients.h"
#include "tools/reference/Compare.h"
#include "tools/reference/Faults.h"

#include <utility>

namespace lanewise::reference {
namespace {

/// The first index, in row-major order, at which `wanted(address, index)` holds.
template <class Wanted> std::optional<Dims> findElement(const View &tensor, Wanted wanted) {
  if (std::ranges::count(tensor.shape, 0) > 0)
    return std::nullopt;
  const int64_t bytes = bytesOf(tensor.dtype);
  Dims index(tensor.shape.size());
  for (const std::byte *element = tensor.data; !wanted(element, index);) {
    size_t axis = index.size();
    for (; axis > 0 && index[axis - 1] + 1 == tensor.shape[axis - 1]; --axis)
      element -= std::exchange(index[axis - 1], 0) * tensor.strides[axis - 1] * bytes;
    if (axis == 0)
      return std::nullopt;
    ++index[axis - 1];
    element += tensor.strides[axis - 1] * bytes;
  }
  return index;
}

/// "d_k[0, 1, 70, 3] is 0.5".
std::string describeAt(const std::string &name, const View &tensor, const std::byte *address) {
  const auto index =
      findElement(tensor, [&](const std::byte *at, const Dims &) { return at == address; });
  return name + toString(index.value_or(Dims())) + " is " +
         toString(loadReal(tensor.dtype, address));
}

/// What a check keeps of one gradient: enough to judge it once plain attention's error is known.
struct GradientErrors {
  struct Element {
    const std::byte *address = nullptr;
    double want = 0, error = 0, rounding = 0;
  };

  void add(DType dtype, const std::byte *address, const Sum &sum) {
    const Element element{address, sum.exact, distance(loadReal(dtype, address), sum.exact),
                          sum.rounding(dtype)};
    // What is not finite must not widen the tolerance.
    if (double error = distance(roundTo(dtype, sum.plain), sum.exact); std::isfinite(error))
      plain = std::max(plain, error);
    if (element.error > largest.error)
      largest = element;
    if (element.error <= element.rounding && std::isfinite(element.error))
      return;
    Element &worst = element.rounding == 0 ? notZero : pastRounding;
    if (element.error > worst.error)
      worst = element;
  }

  Element largest, pastRounding, notZero;
  double plain = 0;
};

void judge(const std::string &name, const View &tensor, const GradientErrors &errors,
           CheckReport &report) {
  auto tolerance = [&](const auto &element) {
    return std::fmax(2 * errors.plain, element.rounding);
  };
  report.gradients.push_back({name, errors.largest.error, tolerance(errors.largest), errors.plain});
  if (const auto &worst = errors.pastRounding; worst.error > 2 * errors.plain)
    report.mismatches.push_back(describeAt(name, tensor, worst.address) +
                                describeWanted(worst.want, tolerance(worst)));
  else if (errors.notZero.address)
    report.mismatches.push_back(describeAt(name, tensor, errors.notZero.address) +
                                ", but no score adds to it");
}

/// Searches all of a gradient for NaN, and the packed tokens outside every sequence for all but 0.
void searchWhole(const Call &call, const std::string &name, CheckReport &report) {
  const View &tensor = call.tensors.at(name);
  const View *starts = name == "d_q" ? call.find("cu_seqlens_q") : nullptr;
  if (name == "d_k" || name == "d_v")
    starts = call.find("cu_seqlens_kv");
  const int64_t first = starts ? starts->integer({0}) : 0,
                end = starts ? starts->integer({call.batch}) : 0;
  double got = 0;
  const auto index = findElement(tensor, [&](const std::byte *element, const Dims &at) {
    got = loadReal(tensor.dtype, element);
    return starts && (at[0] < first || at[0] >= end) ? got != 0 : std::isnan(got);
  });
  if (index)
    report.mismatches.push_back(name + toString(*index) + " is " + toString(got) +
                                (std::isnan(got) ? "" : ", but belongs to no sequence"));
}

} // namespace

std::vector<std::string> gradientNames(const Spec &spec) {
  std::vector<std::string> names = {"d_q", "d_k", "d_v", "d_sinks"};
  for (const std::string &name : learntTensors(spec))
    names.push_back("d_" + name);
  return names;
}

CheckReport checkGradients(const Call &call, const CheckOptions &options) {
  CheckReport report{.rows = call.rowCount()};
  if (!checkIndices(call, report))
    return report;
  std::map<std::string, GradientErrors> errors;
  report = visitGradients(
      call, options,
      [&](const std::string &name, const std::byte *first, std::span<const Sum> sums) {
        const DType dtype = call.tensors.at(name).dtype;
        GradientErrors &found = errors[name];
        for (size_t i = 0; i < sums.size(); ++i)
          found.add(dtype, first + i * bytesOf(dtype), sums[i]);
      });
  for (const std::string &name : gradientNames(call.spec)) {
    const size_t before = report.mismatches.size();
    if (errors.contains(name))
      judge(name, call.tensors.at(name), errors.at(name), report);
    if (call.find(name) && report.mismatches.size() == before)
      searchWhole(call, name, report);
  }
  return report;
}

} // namespace lanewise::reference
