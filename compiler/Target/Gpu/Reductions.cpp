// Reduces and scans, a digit of the layout at a time: within a thread, by shuffles within a warp,
// and through shared memory among warps.

#include "compiler/Target/Gpu/Lowering.h"

#include <cmath>

using namespace mlir;

namespace lanewise {
namespace {

using tile::Digit;

/// A Val that does not exist stands for no elements.
struct Combiner {
  Val operator()(const Val &x, const Val &y) const {
    if (!x.exists() || !y.exists())
      return x.exists() ? x : y;
    return kind == tile::Reduction::Max ? max(x, y) : fusibleSum(x, y);
  }
  double identity() const { return kind == tile::Reduction::Max ? -INFINITY : -0.0; }
  void addIf(Val &total, const Val &counts, const Val &x) const {
    total = (*this)(total, select(counts, x, identity()));
  }

  tile::Reduction kind;
};

int diagonalOf(tile::Coord at) { return at.col - at.row; }

/// The lanes that hold adjacent rows; one lane if none do.
Digit adjacentRows(const tile::Layout &layout, int lanes) {
  const std::vector<Digit> digits = layout.digitsAlong(tile::Axis::Row, lanes);
  return !digits.empty() && digits[0].of == Digit::Of::Lanes ? digits[0]
                                                             : Digit{Digit::Of::Lanes, 1, 1, 1};
}

} // namespace

std::vector<Vals> GpuLowering::exchangeAmongWarps(const Val &slots, Vals values, const Digit &warps,
                                                  int alike) {
  const int count = static_cast<int>(values.size());
  const Type type = values[0].type();
  const tile::Exchange room(threads, count, tile::bytesOf(type), alike);
  const int bytes = room.run * tile::bytesOf(type);
  values.resize(llvm::alignTo(count, room.run), Val(values[0]));
  Val slot = thread;
  for (int bit = target.lanes / 2; bit > 0; bit /= 2)
    if ((room.alike & bit) != 0)
      slot = slot / (2 * bit) * bit + slot % bit;
  auto offsetOf = [&](int first) { return first / room.run * room.slots * bytes; };

  syncThreads(); // Every thread has read what the slots held before.
  for (int first = 0; first < count; first += room.run)
    store(slots + slot * bytes + offsetOf(first), ArrayRef(values).slice(first, room.run));
  syncThreads();
  const int weight = warps.weight * room.slots / threads;
  const Val lowest = weight * warps.size == room.slots ? slot % weight
                                                       : slot - slot / weight % warps.size * weight;
  std::vector<Vals> shares(warps.size);
  for (auto [warp, share] : llvm::enumerate(shares)) {
    for (int first = 0; first < count; first += room.run)
      share.append(
          load(type, room.run, slots + lowest * bytes + (warp * weight * bytes + offsetOf(first))));
    share.truncate(count);
  }
  return shares;
}

void GpuLowering::lower(tile::ReduceOp op) {
  if (op.getAlong() == tile::Along::Diagonals)
    return define(op, reduceDiagonals(op));
  const Combiner combine{op.getKind()};
  const tile::Layout from = tile::asRows(layoutOf(op.getInput()), op.getAlong());
  const tile::Layout to = tile::asRows(layoutOf(op), op.getAlong());

  // Two chains for each row, so that one's latency hides the other's.
  std::vector<std::array<Val, 2>> chains(to.valueCount());
  for (auto [value, element] : llvm::enumerate(partsOf(op.getInput()))) {
    const tile::Coord at = from.ofValue(static_cast<int>(value));
    Val &chain = chains[to.valueAt({at.row, 0})][at.col % 2];
    chain = combine(chain, element);
  }

  const std::vector<Digit> digits = tile::digitsOf(op, target.lanes);
  int alike = 0;
  for (const Digit &digit : digits)
    alike |= digit.of == Digit::Of::Lanes ? (digit.size - 1) * digit.weight : 0;
  Vals totals;
  for (const auto &[even, odd] : chains) {
    Val &total = totals.emplace_back(combine(even, odd));
    for (int bit = 1; bit < target.lanes; bit *= 2)
      if ((alike & bit) != 0)
        total = combine(total, exchange(total, bit));
  }
  const Val slots = reserve(op);
  for (const Digit &digit : digits)
    if (digit.of == Digit::Of::Warps)
      for (const Vals &share :
           exchangeAmongWarps(slots, std::exchange(totals, Vals(totals.size())), digit, alike))
        for (auto [total, part] : llvm::zip_equal(totals, share))
          total = combine(total, part);
  define(op, totals);
}

/// The digits so far span a segment of each line, which is scanned. The next digit joins segments,
/// and adds to each what its neighbours before it come to.
void GpuLowering::lower(tile::ScanOp op) {
  const Combiner combine{op.getKind()};
  const Val slots = reserve(op);
  Vals results = partsOf(op.getInput());
  std::map<int, Val> totals; // By the first value of each segment.
  std::vector<int> segmentOf;
  for (const Val &element : results)
    totals[segmentOf.emplace_back(segmentOf.size())] = element;
  int alike = 0;

  for (const Digit &digit : tile::digitsOf(op, target.lanes)) {
    std::map<int, Val> before, joined;
    auto joinedTo = [&](int segment) {
      const int place = digit.of == Digit::Of::Values ? segment / digit.weight % digit.size : 0;
      return segment - place * digit.weight;
    };
    if (digit.of == Digit::Of::Values) {
      SmallVector<std::pair<int, Val>> segments(totals.begin(), totals.end());
      if (op.getReverse())
        std::ranges::reverse(segments);
      for (const auto &[segment, total] : segments) {
        Val &soFar = joined[joinedTo(segment)];
        before[segment] = std::exchange(soFar, combine(soFar, total));
      }
    } else if (digit.of == Digit::Of::Lanes) {
      joined = totals;
      for (int bit = digit.weight; bit < digit.weight * digit.size; bit *= 2) {
        const Val follows = (thread & bit) == (op.getReverse() ? 0 : bit);
        for (auto &[segment, total] : joined) {
          const Val other = exchange(total, bit);
          combine.addIf(before[segment], follows, other);
          total = combine(total, other);
        }
        alike |= bit;
      }
    } else {
      const Val own = thread / digit.weight % digit.size;
      const std::vector<Vals> shares =
          exchangeAmongWarps(slots, Vals(llvm::make_second_range(totals)), digit, alike);
      for (auto [warp, share] : llvm::enumerate(shares)) {
        const Val follows = op.getReverse() ? own < warp : own > warp;
        for (auto [segment, other] : llvm::zip_equal(llvm::make_first_range(totals), share)) {
          combine.addIf(before[segment], follows, other);
          joined[segment] = combine(joined[segment], other);
        }
      }
    }
    for (auto [result, segment] : llvm::zip_equal(results, segmentOf)) {
      result = combine(before[segment], result);
      segment = joinedTo(segment);
    }
    totals = joined;
  }
  define(op, results);
}

/// The lanes that hold `period` adjacent rows rotate their values, so that each has the diagonals
/// of one remainder, in bins of `period`. Each warp then leaves its bins for the result's threads.
Vals GpuLowering::reduceDiagonals(tile::ReduceOp op) {
  const Combiner combine{op.getKind()};
  const int lanes = target.lanes;
  const tile::Layout &given = layoutOf(op.getInput());
  const bool flipped = adjacentRows(given, lanes).size == 1; // Which negates each diagonal.
  const tile::Layout from = flipped ? given.transposed() : given;
  const Digit rows = adjacentRows(from, lanes);
  const int period = rows.size;

  std::map<int, Val> own, bins;
  for (auto [value, element] : llvm::enumerate(partsOf(op.getInput()))) {
    Val &total = own[diagonalOf(from.ofValue(static_cast<int>(value)))];
    total = combine(total, element);
  }
  const Val lane = thread % lanes;
  const Val remainder = lane / rows.weight % period;
  const auto [row, col] = originOf(from, lane);
  const tile::Coord reach = from.ofThread(lanes - 1);
  for (const auto &[diagonal, total] : own) {
    const int rest = diagonal & (period - 1);
    const Val at = col - row + rest;
    const Val got = wordFromLane(total, lane + ((at & (period - 1)) - remainder) * rows.weight);
    for (int bin = (rest - reach.row) & -period; bin <= rest + reach.col; bin += period)
      combine.addIf(bins[diagonal - rest + bin], (at & -period) == bin, got);
  }
  for (int bit = 1; bit < lanes; bit *= 2)
    if ((bit & (period - 1) * rows.weight) == 0 && from.ofThread(bit) != tile::Coord{})
      for (Val &total : llvm::make_second_range(bins))
        total = combine(total, exchange(total, bit));

  const int first = bins.begin()->first, length = bins.rbegin()->first + period - first;
  const int warpBytes = tile::diagonalSlots(from, lanes) * 4;
  const Val slots = reserve(op);
  const Val start = slots + thread / lanes * warpBytes + remainder * 4;
  syncThreads(); // Every thread has read what the slots held before.
  for (int at = 0; at < length; at += period)
    store(start + at * 4, bins.contains(first + at) ? bins[first + at] : e.f32(combine.identity()));
  syncThreads();

  const tile::Layout &to = layoutOf(op);
  const Val firstIndex = originOf(to).first - (given.shape().row - 1);
  Vals results(to.valueCount());
  SmallVector<tile::Coord> corners; // Warps that have the same hold copies.
  for (int warp = 0; warp < threads / lanes; ++warp) {
    if (llvm::is_contained(corners, from.ofThread(warp * lanes)))
      continue;
    const int lowest = diagonalOf(corners.emplace_back(from.ofThread(warp * lanes))) + first;
    for (auto [value, result] : llvm::enumerate(results)) {
      const Val diagonal = firstIndex + to.ofValue(static_cast<int>(value)).row;
      const Val at = (flipped ? -diagonal : diagonal) - lowest;
      const Val inside = isBelow(at, e.i32(length));
      const Val address = slots + select(inside, at, 0) * 4 + warp * warpBytes;
      combine.addIf(result, inside, load(e.getF32Type(), 1, address)[0]);
    }
  }
  return results;
}

} // namespace lanewise
