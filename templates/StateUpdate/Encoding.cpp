#include "templates/StateUpdate/Encoding.h"

#include "templates/Kit/Ir/Philox.h"
#include "templates/Kit/Ir/Vectors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr double largestCode = 32767;
/// A sum with this is rounded to a whole number, which its low bits hold in two's complement.
constexpr double roundingBias = 0x1.8p23;
/// The mantissa bits that f32 has beyond f16's.
constexpr int droppedBits = (1 << 13) - 1;
constexpr double leastNormalHalf = 0x1p-14;
/// The spacing of f32 numbers just above that.
constexpr double liftedUnit = 0x1p-37;
constexpr int64_t signBit = int64_t{1} << 31;

/// Unlike `max`, it keeps a NaN, which the row's scale then holds.
Val larger(const Val &x, const Val &y) { return x.emitter().fold<arith::MaximumFOp>(x, y); }

Vals toCodes(const Share &share, ArrayRef<Val> row, const Val &factor) {
  KernelBuilder &k = share.k;
  const Type vector = VectorType::get({share.run}, k.getI16Type());
  Vals vectors;
  for (; !row.empty(); row = row.drop_front(share.run)) {
    const Vals codes = llvm::map_to_vector<4>(row.take_front(share.run), [&](const Val &value) {
      return fma(value, factor, roundingBias).as(k.getI32Type()).to(k.getI16Type());
    });
    vectors.push_back(k.fold<vector::FromElementsOp>(vector, valuesOf(codes)));
  }
  return vectors;
}

Encoded encodeScaled(const Share &share, const ShareRows &state) {
  Vals rowMaxima;
  for (const Vals &row : state) {
    Val rowMax = abs(row.front());
    for (const Val &value : llvm::drop_begin(row))
      rowMax = larger(rowMax, abs(value));
    rowMaxima.push_back(rowMax);
  }
  const Val rowMax = share.reduce(rowMaxima, larger);
  // The bound keeps the factor of a vanishing row finite, and its scale a normal number.
  const Val factor =
      select(rowMax == 0.0, 1.0, largestCode / larger(rowMax, share.k.f32(0x1p-111)));
  Encoded encoded = {{}, 1.0 / factor};
  for (auto [row, ofRow] : llvm::zip_equal(state, share.spread(factor)))
    encoded.vectors.push_back(toCodes(share, row, ofRow));
  return encoded;
}

/// The f16 number, as an f32, that the low bits of `word` round `value` to. `value` is no NaN, and
/// at least f16's least normal number in size.
Val roundNormal(const Val &value, const Val &word) {
  return ((value.as(word.type()) + (word & droppedBits)) & ~droppedBits).as(value.type());
}

/// The same for any value.
Val roundAny(const Val &value, const Val &word) {
  Emitter &e = value.emitter();
  // Lifted into the lowest normal binade, a subnormal keeps its spacing and rounds like the rest.
  const Val lift = select(abs(value) < leastNormalHalf, leastNormalHalf, 0.0);
  // The bits below that binade's last are cut off first, or the lift would round them.
  const Val whole = e.fold<math::FloorOp>(abs(value) * (1 / liftedUnit));
  const Val lifted = select(lift > 0.0, fma(whole, liftedUnit, leastNormalHalf), abs(value));
  const Val sum = lifted.as(e.getI32Type()) + (word & droppedBits);
  // A NaN's payload must not carry into the sign.
  const Val cut = e.fold<arith::MinUIOp>(sum, e.i32(signBit - 1)) & ~droppedBits;
  const Val magnitude = (cut.as(e.getF32Type()) - lift).as(e.getI32Type());
  return (magnitude | (value.as(e.getI32Type()) & signBit)).as(e.getF32Type());
}

/// One run's vector. `roundAny` costs as much as Philox does, so only a run that needs it pays.
Val roundRun(KernelBuilder &k, ArrayRef<Val> values, ArrayRef<Val> words) {
  Val least = abs(values.front());
  for (const Val &value : values.drop_front())
    least = k.fold<arith::MinimumFOp>(least, abs(value));
  const Type half = k.getF16Type();
  Var vector =
      k.wrap(k.make<arith::ConstantOp>(k.getZeroAttr(VectorType::get({std::ssize(values)}, half))));
  auto roundBy = [&](auto round) {
    Vals rounded;
    for (auto [value, word] : llvm::zip_equal(values, words))
      rounded.push_back(round(value, word));
    vector = toVectors(rounded, half).front();
  };
  k.when(least >= leastNormalHalf, [&] { roundBy(roundNormal); }, [&] { roundBy(roundAny); });
  return vector;
}

} // namespace

ShareRows decode(const Share &share, const Encoded &stored) {
  if (!stored.scale.exists())
    return llvm::map_to_vector<4>(stored.vectors, [](const Vals &row) { return toFloats(row); });
  ShareRows state;
  for (auto [vectors, scale] : llvm::zip_equal(stored.vectors, share.spread(stored.scale))) {
    Vals &row = state.emplace_back();
    for (const Value codes : vectors)
      for (int64_t i = 0; i < share.run; ++i)
        row.push_back(share.k.fold<vector::ExtractOp>(codes, ArrayRef<int64_t>(i)).f32() * scale);
  }
  return state;
}

Encoded encode(const Share &share, const ShareRows &state, Type element) {
  if (element.isInteger())
    return encodeScaled(share, state);
  return {llvm::map_to_vector<4>(state, [&](const Vals &row) { return toVectors(row, element); }),
          Val()};
}

Vals encodeRandomly(const Share &share, ArrayRef<Val> row, const Val &seed, int rounds,
                    const Val &offset) {
  Vals vectors;
  for (auto [index, run] : llvm::enumerate(share.runs)) {
    // On a GPU a run is aligned. Its counters then plainly share a high word, and part of a round.
    const Val start = offset + run.column.u64();
    Vals words;
    for (int first = 0; first < share.run; first += 4)
      llvm::append_range(
          words, philox(seed, share.k.target.lanes > 1 ? start | first : start + first, rounds));
    vectors.push_back(roundRun(share.k, row.slice(index * share.run, share.run), words));
  }
  return vectors;
}

} // namespace lanewise
