#include "tools/ops/Append/Check.h"

#include "tools/reference/Compare.h"
#include "tools/reference/Faults.h"
#include "tools/reference/Sequence.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

namespace lanewise::reference {
namespace {

using namespace ops::append;

using std::to_string;

constexpr double epsilon32 = std::numeric_limits<float>::epsilon(), largestE4M3 = 448;

/// An exact value, and how far float32 arithmetic may move it before it is rounded for storage.
struct Wanted {
  double value, slack = 0;
};

/// Whether `got` is what storing some number within the slack gives.
bool isStored(DType dtype, double got, const Wanted &want) {
  if (std::isnan(want.value))
    return std::isnan(got);
  auto store = [&](double value) {
    value = roundTo(DType::F32, value);
    return roundTo(dtype,
                   dtype == DType::F8E4M3 ? std::clamp(value, -largestE4M3, largestE4M3) : value);
  };
  double slack = std::isfinite(want.value) ? want.slack : 0;
  return store(want.value - slack) <= got && got <= store(want.value + slack);
}

std::string describeToken(const Row &row) {
  return "token " + to_string(row.q) + " of row " + to_string(row.b);
}

class Checker {
public:
  Checker(const Spec &spec, const Views &before, const Views &after, const Scalars &scalars)
      : call(spec, before, {}, "k_new"), after(after), cos(call.find("rotary_cos")),
        sin(call.find("rotary_sin")), qAtStart(integerOf(scalars, "rotate_q_at_start", 0) != 0),
        keysBefore(integerOf(scalars, "keys_before", 0)) {
    for (int64_t b = 0; b < call.batch; ++b)
      refused.push_back(isMisplaced(b) || hasLostPage(b));
  }

  CheckReport run() {
    report.rows = call.rowCount();
    if (noteFault(report, findBadOffset(call)) || noteFault(report, findSharedSlot()))
      return report;
    if (!noteFault(report, findBadPosition(call.kvSize, "cache")))
      noteFault(report, findBadLength(call));
    if (cos)
      noteFault(report, findBadPosition(cos->shape[0], "rotary table"));
    noteFault(report, findBadPage(call, [&](int64_t b) { return keysInUse(b); }));
    report.rowsChecked = report.rows;
    for (const std::string &mismatch :
         {checkCache("k"), checkCache("v"), checkQueries(), checkLengths()})
      if (!mismatch.empty())
        report.mismatches.push_back(mismatch);
    return report;
  }

private:
  using Written = std::unordered_set<const std::byte *>;

  int64_t givenLength(int64_t b) const { return call.tensors.at("kv_lens").integer({b}); }
  bool isIdle(int64_t b) const { return !call.find("kv_lens_out") && givenLength(b) == 0; }

  /// With the new tokens.
  int64_t lengthOf(int64_t b) const {
    return givenLength(b) + (call.find("kv_lens_out") ? call.sequence(b).qLen : 0);
  }

  int64_t positionOf(const Row &row) const { return lengthOf(row.b) - row.qLen + row.q; }

  bool isMisplaced(int64_t b) const {
    const Row &row = call.sequence(b);
    bool showsRotary = cos && row.qLen > 0 && (call.find("q") || call.find("kv_lens_out"));
    return !isIdle(b) && (positionOf(row) < 0 || lengthOf(b) > call.kvSize ||
                          (showsRotary && lengthOf(b) > cos->shape[0]));
  }

  std::pair<int64_t, int64_t> keysInUse(int64_t b) const {
    const Row &row = call.sequence(b);
    if (isIdle(b) || isMisplaced(b) || row.qLen == 0)
      return {0, 0};
    return {std::max<int64_t>(positionOf(row) - keysBefore, 0), lengthOf(b)};
  }

  bool hasLostPage(int64_t b) const {
    auto [first, last] = keysInUse(b);
    while (first < last && call.slot(call.tensors.at("k"), b, 0, first))
      ++first;
    return first < last;
  }

  /// Null for a token that is skipped.
  const std::byte *slotOf(const View &cache, const Row &row) const {
    return isIdle(row.b) || refused[row.b] ? nullptr
                                           : call.slot(cache, row.b, row.h, positionOf(row));
  }

  /// The first text that `find` gives for a new token, at one of `heads` heads.
  template <class Find> std::string findInTokens(int64_t heads, Find find) const {
    for (int64_t b = 0; b < call.batch; ++b)
      for (Row row = call.sequence(b); row.q < row.qLen; ++row.q)
        for (row.h = 0; row.h < heads; ++row.h)
          if (std::string found = find(row); !found.empty())
            return found;
    return "";
  }

  std::string findBadPosition(int64_t positions, const std::string &what) const {
    return findInTokens(1, [&](const Row &row) -> std::string {
      int64_t position = positionOf(row);
      if (isIdle(row.b) || (position >= 0 && position < positions))
        return "";
      return "kv_lens[" + to_string(row.b) + "] is " + to_string(givenLength(row.b)) + ", so new " +
             describeToken(row) + " has position " + to_string(position) + ", outside the " + what +
             "'s " + to_string(positions) + " positions";
    });
  }

  std::string findSharedSlot() const {
    if (!call.spec[key::pageSize])
      return "";
    const View &table = call.tensors.at("block_table");
    int64_t pageSize = *call.spec[key::pageSize];
    std::unordered_map<int64_t, Row> owners;
    return findInTokens(1, [&](const Row &row) -> std::string {
      if (!slotOf(call.tensors.at("k"), row))
        return "";
      int64_t page = table.integer({row.b, positionOf(row) / pageSize});
      int64_t slot = positionOf(row) % pageSize;
      auto [owner, isNew] = owners.emplace(page * pageSize + slot, row);
      return isNew ? ""
                   : "block_table makes new " + describeToken(owner->second) + " and " +
                         describeToken(row) + " share slot " + to_string(slot) + " of page " +
                         to_string(page);
    });
  }

  void rotate(std::vector<Wanted> &vector, int64_t position) const {
    int64_t pairs = cos->shape[1];
    if (position < 0 || position >= cos->shape[0]) {
      std::fill_n(vector.begin(), 2 * pairs, Wanted{std::nan("")});
      return;
    }
    bool interleaved = call.spec[rotary] == Rotary::Interleaved;
    for (int64_t i = 0; i < pairs; ++i) {
      Wanted &first = vector[interleaved ? 2 * i : i];
      Wanted &second = vector[interleaved ? 2 * i + 1 : pairs + i];
      double x = first.value, y = second.value;
      double c = cos->get({position, i}), s = sin->get({position, i});
      first = {x * c - y * s, epsilon32 * (std::abs(x * c) + std::abs(y * s))};
      second = {x * s + y * c, epsilon32 * (std::abs(x * s) + std::abs(y * c))};
    }
  }

  /// Compares one written vector of the tensor `name` with its row of `source`.
  std::string compare(const std::string &name, const std::byte *got, const View &source,
                      const Row &row, std::optional<int64_t> rotatedAt, double scale) const {
    DType dtype = after.at(name).dtype;
    size_t width = source.shape.back();
    std::vector<Wanted> wanted;
    for (float element : loadVector(source.dtype, call.token(source, row), width))
      wanted.push_back({element});
    if (cos && rotatedAt)
      rotate(wanted, *rotatedAt);
    std::vector<float> stored = loadVector(dtype, got, width);
    for (size_t d = 0; d < width; ++d) {
      Wanted want{wanted[d].value / scale, wanted[d].slack / std::abs(scale)};
      if (!isStored(dtype, stored[d], want))
        return describeElement(name, "new " + describeToken(row) + ", h=" + to_string(row.h), d,
                               stored[d]) +
               "; the reference, before it is rounded, is " + toString(want.value);
    }
    return "";
  }

  std::string checkCache(const std::string &name) const {
    const View &source = call.tensors.at(name + "_new");
    Written written;
    std::string wrong = findInTokens(call.kvHeads, [&](const Row &row) -> std::string {
      const std::byte *got = slotOf(after.at(name), row);
      if (!got)
        return "";
      written.insert(got);
      return compare(name, got, source, row,
                     name == "k" ? std::optional(positionOf(row)) : std::nullopt,
                     call.scaleOf(name, row.b, row.h));
    });
    return wrong.empty() ? findChanged(name, written) : wrong;
  }

  std::string checkQueries() const {
    const View *q = call.find("q");
    if (!q)
      return "";
    Written written;
    int64_t heads = q->shape[call.spec[key::layout] == Layout::Bshd ? 2 : 1];
    std::string wrong = findInTokens(heads, [&](const Row &row) {
      const std::byte *got = call.token(after.at("q_out"), row);
      written.insert(got);
      int64_t position = isIdle(row.b) ? 0 : positionOf(row) - (qAtStart ? row.q : 0);
      return compare("q_out", got, *q, row, isMisplaced(row.b) ? -1 : position, 1);
    });
    return wrong.empty() ? findChanged("q_out", written) : wrong;
  }

  std::string checkLengths() const {
    for (int64_t b = 0; call.find("kv_lens_out") && b < call.batch; ++b)
      if (int64_t want = refused[b] ? -1 : lengthOf(b);
          after.at("kv_lens_out").integer({b}) != want)
        return describeEntry("kv_lens_out", after.at("kv_lens_out"), b) + "; the reference is " +
               to_string(want);
    return "";
  }

  /// The first vector, other than the `written`, whose bytes are not as they were.
  std::string findChanged(const std::string &name, const Written &written) const {
    const View &was = call.tensors.at(name), &is = after.at(name);
    size_t rank = is.shape.size(), bytes = is.shape.back() * bytesOf(is.dtype);
    for (int64_t i = 0; i < is.shape[0]; ++i)
      for (int64_t j = 0; j < is.shape[1]; ++j)
        for (int64_t k = 0; k < (rank == 4 ? is.shape[2] : 1); ++k)
          if (const std::byte *vector = is.at({i, j, k});
              std::memcmp(vector, was.at({i, j, k}), bytes) != 0 && !written.contains(vector))
            return name + " at " + toString(rank == 4 ? Dims{i, j, k} : Dims{i, j}) +
                   " belongs to no new token, but was written";
    return "";
  }

  Call call;
  const Views &after;
  const View *cos, *sin;
  bool qAtStart;
  int64_t keysBefore;
  std::vector<bool> refused; ///< For each batch row.
  CheckReport report;
};

} // namespace

CheckReport checkAppend(const Spec &spec, const Views &before, const Views &after,
                        const Scalars &scalars) {
  return Checker(spec, before, after, scalars).run();
}

} // namespace lanewise::reference
