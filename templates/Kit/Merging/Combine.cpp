// A lane sums one run of columns. It loads a batch of parts, values and LSEs together, before it
// uses any, so a batch costs one trip to memory. For a row of many parts the lanes form groups that
// share the parts out, until one batch covers them; a task then has fewer columns.
#include "templates/Kit/Merging/Combine.h"

#include "templates/Kit/Ir/Vectors.h"

#include <bit>
#include <deque>
#include <limits>
#include <numeric>

namespace lanewise {
namespace {

constexpr double emptyLse = -std::numeric_limits<double>::infinity();
/// A row of up to this many parts is one task.
constexpr int fewParts = 4;
/// The most groups take 144 parts in a batch: one from each processor of a large GPU.
constexpr int manyBatch = 9;
constexpr int mostGroups = 16;
/// The columns that a lane takes of a row of many parts.
constexpr int sliceRun = 4;
/// A lone thread takes long runs, which share the cost of the weights.
constexpr int loneRun = 32;

int runLength(const Target &target, int width, mlir::Type element) {
  return target.lanes == 1 ? std::gcd(width, loneRun) : vectorBytes / tile::bytesOf(element);
}

/// The base-2 logarithm of the number of lanes in a group.
Val groupBits(KernelBuilder &k, const Val &parts) {
  Val bits = k.i32(std::countr_zero(static_cast<unsigned>(k.target.lanes)));
  for (int groups = 1; groups < std::min(mostGroups, k.target.lanes); groups *= 2)
    bits = bits - (parts > groups * manyBatch).i32();
  return bits;
}

/// A weighted sum of one run of some of a row's parts. Weights are relative to the greatest LSE.
class RunSum {
public:
  RunSum(KernelBuilder &k, const MergedRow &row, const Val &column, int length)
      : k(k), row(row), column(column), top(k.f32(emptyLse)), total(k.f32(0)),
        values(length, Var(k.f32(0))) {}

  /// Adds those of the `batch` parts `first`, `first + step`, ... that exist.
  void absorb(const Val &first, const Val &step, int batch) {
    Vals lses;
    llvm::SmallVector<Vals> runs;
    for (int i = 0; i < batch; ++i) {
      const RowResult part = row.part(min(first + step * i, row.parts - 1));
      lses.push_back(k.fetch(part.lse, k.getF32Type()));
      runs.push_back(fetchVectors(k, runIn(part, row.partElement), row.partElement,
                                  static_cast<int>(values.size())));
    }
    Val greatest = batch > 1 ? afterLoads(top, runs) : Val(top);
    for (int i = 0; i < batch; ++i) {
      lses[i] = select(first + step * i < row.parts, lses[i], emptyLse);
      greatest = max(greatest, lses[i]);
    }
    raiseTop(greatest);
    for (auto [lse, run] : llvm::zip_equal(lses, runs)) {
      const Val weight = weightOf(lse);
      const Val empty = lse == emptyLse;
      total = total + weight;
      for (auto [sum, value] : llvm::zip_equal(values, toFloats(run)))
        sum = select(empty, sum, fma(value, weight, sum));
    }
  }

  /// Adds the sums of the lanes that are multiples of `spacing` away.
  void joinLanes(const Val &lane, const Val &spacing) {
    auto butterfly = [&](llvm::function_ref<void(Val)> exchange) {
      Var distance = spacing;
      k.loop([&] { return distance < k.target.lanes; },
             [&] {
               exchange(lane ^ distance);
               distance = distance << 1;
             });
    };
    Var greatest = top;
    butterfly([&](Val other) { greatest = max(greatest, k.shuffle(greatest, other)); });
    raiseTop(greatest);
    butterfly([&](Val other) {
      total = total + k.shuffle(total, other);
      for (Var &sum : values)
        sum = sum + k.shuffle(sum, other);
    });
  }

  void write() const {
    const Val scale = select(total == 0, 0.0, 1 / total);
    const Vals result = llvm::map_to_vector<4>(values, [&](const Val &sum) { return sum * scale; });
    writeFloats(k, runIn(row.out, row.outElement), row.outElement, result);
  }

  Val lse() const { return top + log(total); }

private:
  Val runIn(const RowResult &result, mlir::Type element) const {
    return result.values + (column * tile::bytesOf(element)).u64();
  }

  Val weightOf(const Val &lse) const { return exp(lse - select(top == emptyLse, 0.0, top)); }

  /// `value` itself, but seeming to depend on every run. Otherwise an assembler saves registers by
  /// moving each load down to its use, and a batch takes several trips.
  Val afterLoads(const Val &value, llvm::ArrayRef<Vals> runs) const {
    Val zero = row.out.values.i32() & 1; // No compiler knows that a row's address is even.
    for (const Vals &run : runs)
      zero = zero & toFloats(run).front().as(k.getI32Type());
    return (value.as(k.getI32Type()) | zero).as(k.getF32Type());
  }

  void raiseTop(const Val &greatest) {
    const Val before = top;
    top = greatest;
    const Val scale = weightOf(before);
    total = total * scale;
    for (Var &sum : values)
      sum = sum * scale;
  }

  KernelBuilder &k;
  const MergedRow &row;
  Val column;
  Var top, total;
  std::deque<Var> values;
};

/// A team of `lanes` lanes takes all the columns, and `absorb` adds all the parts.
void mergeWhole(KernelBuilder &k, const MergedRow &row, int lanes, const Val &live,
                llvm::function_ref<void(RunSum &)> absorb) {
  const int length = runLength(k.target, row.width, row.partElement);
  const Val thread = k.threadId();
  const Val lane = thread % lanes;
  Var lse = k.f32(0);
  k.forRange(select(live, lane * length, row.width), row.width, lanes * length, [&](Val column) {
    RunSum sum(k, row, column, length);
    absorb(sum);
    sum.write();
    lse = sum.lse();
  });
  // The output may be a part: this holds the write back until every lane has read the LSEs.
  const Val agreed = k.shuffle(lse, thread - lane);
  k.when(live & row.wantsLse & (lane == 0), [&] { k.write(row.out.lse, agreed); });
}

void mergeSlice(KernelBuilder &k, const MergedRow &row, const Val &task) {
  const Val lane = k.threadId() % k.target.lanes;
  const Val bits = groupBits(k, row.parts);
  const Val group = lane >> bits;
  const Val groups = k.target.lanes >> bits;
  const Val column = (((task - group) << bits) + lane) * sliceRun;
  RunSum sum(k, row, min(column, row.width - sliceRun), sliceRun);
  k.forRange(group, row.parts, groups * manyBatch,
             [&](Val first) { sum.absorb(first, groups, manyBatch); });
  sum.joinLanes(lane, 1 << bits);
  k.when((group == 0) & (column < row.width), [&] { sum.write(); });
  k.when(row.wantsLse & (task == 0) & (lane == 0), [&] { k.write(row.out.lse, sum.lse()); });
}

} // namespace

Val mergeTasks(KernelBuilder &k, int width, const Val &parts) {
  if (k.target.lanes == 1)
    return k.i32(1);
  return select(parts <= fewParts, 1, ((width / sliceRun - 1) >> groupBits(k, parts)) + 1);
}

void mergeTask(KernelBuilder &k, const MergedRow &row, const Val &task) {
  const int lanes = k.target.lanes;
  const Val always = k.flag(true);
  if (lanes == 1) {
    mergeWhole(k, row, lanes, always, [&](RunSum &sum) {
      k.forRange(k.i32(0), row.parts, 1, [&](Val part) { sum.absorb(part, k.i32(1), 1); });
    });
    return;
  }
  auto few = [&](int parts) { mergeByTeams(k, row, parts, lanes, always); };
  k.when(
      row.parts <= fewParts,
      [&] { k.when(row.parts <= 2, [&] { few(2); }, [&] { few(fewParts); }); },
      [&] { mergeSlice(k, row, task); });
}

int teamLanes(const Target &target, int width, mlir::Type partElement) {
  const unsigned runs = width / runLength(target, width, partElement);
  return std::min(target.lanes, static_cast<int>(std::bit_ceil(runs)));
}

void mergeByTeams(KernelBuilder &k, const MergedRow &row, int mostParts, int lanes,
                  const Val &live) {
  mergeWhole(k, row, lanes, live, [&](RunSum &sum) { sum.absorb(k.i32(0), k.i32(1), mostParts); });
}

} // namespace lanewise
