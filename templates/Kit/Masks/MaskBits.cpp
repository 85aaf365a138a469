#include "templates/Kit/Masks/MaskBits.h"

#include "templates/Kit/Mods/TileMod.h"
#include "templates/Kit/Softmax/OnlineSoftmax.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr int wordBits = 32;

tile::Mode acrossOf(const Target &target) {
  if (!target.accumulator)
    return {1, tile::Axis::Col, 1};
  const tile::Layout layout = target.accumulator(target.groupRows, wordBits);
  return *std::ranges::find(layout.threads, tile::Axis::Col, &tile::Mode::axis);
}

int wordsFor(const Target &target, int cols) {
  return llvm::divideCeilSigned(cols, wordBits * acrossOf(target).size);
}

} // namespace

MaskBits::MaskBits(KernelBuilder &k, Region &mask, const Work &work, Type scores)
    : k(k), mask(mask), work(work), shape(tile::shapeOf(scores)), across(acrossOf(k.target)),
      wordType(k.perThread(scores)),
      words(wordsFor(k.target, shape.col),
            k.map(wordType, {}, [&](Val, Val, const Vals &) { return Vals{k.i32(-1)}; })[0]) {}

int MaskBits::bytesOf(const Target &target, int rows, int cols) {
  return rows * acrossOf(target).size * wordsFor(target, cols) * (wordBits / 8);
}

Val MaskBits::bitOf(const Val &col) const {
  const Val place = col & ~((across.size - 1) * across.stride); // A constant, on a GPU.
  return place / (across.size * across.stride) * across.stride + place % across.stride;
}

/// A loop over a few columns at a time keeps the code small, however large the mask is. Their bits
/// are few enough to be summed as floats. Bits past the tile's end stay set.
void MaskBits::evaluate(const Val &begin, bool often) {
  const int step = often && k.target.lanes > 1 && shape.col % 32 == 0 ? 32 : 16;
  const int wordCols = wordBits * across.size;
  const Type part = k.tileType(shape.row, step);
  const Val real =
      k.map(wordType, {}, [&](Val row, Val, const Vals &) { return Vals{isReal(row)}; })[0];
  k.when(k.any(real), [&] {
    // Through a shuffle, so that the rows' terms are not hoisted into the registers of a kv loop.
    Work here = work;
    here.rowBegin = k.shuffle(work.rowBegin, k.i32(0));
    const TileMod mod(k, mask, here, part, {});
    for (int first = 0; Var &word : words) {
      word = k.map({word}, [&](const Vals &) { return k.i32(-1); });
      k.forRange(k.i32(0), std::min(wordCols, shape.col - first), step, [&](const Val &at) {
        const Val dropped =
            mod.mapAt(mod.keysFrom(begin + first + at, {}), {},
                      [&](IRMapping &known, const Val &col, ArrayRef<Val>) {
                        return select(mod.result(known), 0.0, (1 << bitOf(col)).f32());
                      });
        word = k.map({word, k.reduce(tile::Reduction::Sum, dropped, wordType)},
                     [&](const Vals &x) { return x[0] ^ (x[1].i32() << at / across.size); });
      });
      first += wordCols;
    }
  });
}

Val MaskBits::addressOf(const Val &first, size_t word, const Val &row, const Val &thread) const {
  return first + (((row + word * shape.row) * across.size + thread) * (wordBits / 8)).u64();
}

void MaskBits::read(const Val &address) {
  for (size_t i = 0; i < words.size(); ++i)
    words[i] = k.map(wordType, {}, [&](Val row, Val thread, const Vals &) {
      return Vals{k.read(addressOf(address, i, row, thread), k.getI32Type())};
    })[0];
}

void MaskBits::write(const Val &address) const {
  for (size_t i = 0; i < words.size(); ++i)
    k.scatter(k.map({words[i]}, [&](const Vals &x) { return x[0].as(k.getF32Type()); }),
              [&](Val row, Val thread) {
                return Access{addressOf(address, i, row, thread), k.flag(true)};
              });
}

Verdict MaskBits::verdict() const {
  Val keeps = k.flag(false), drops = k.flag(false);
  for (int left = shape.col / across.size; const Var &word : words) {
    const int64_t used = llvm::maxUIntN(std::min(left, wordBits));
    const Vals flags = k.map(wordType, {word}, [&](Val row, Val, const Vals &x) {
      return Vals{isReal(row) & ((x[0] & used) != 0), isReal(row) & (x[0] != -1)};
    });
    keeps = keeps | k.any(flags[0]), drops = drops | k.any(flags[1]);
    left -= wordBits;
  }
  Val found = keeps.i32() | drops.i32() << 1;
  if (k.target.lanes > 1)
    for (const Val &other : k.poll(found))
      found = found | other;
  return {(found & 1) != 0, (found & 2) == 0};
}

Val MaskBits::apply(const Val &scores, const Val &keys) const {
  Vals inputs;
  for (int first = 0; const Var &word : words) {
    inputs.push_back(k.map(wordType, {word}, [&](Val, Val thread, const Vals &x) {
      const int period = across.size * across.stride;
      const Val cols = max(keys - first - thread * across.stride, 0);
      const Val kept =
          min(cols / period * across.stride + min(cols % period, across.stride), wordBits);
      return Vals{x[0] & ((k.i64(1) << kept.u64()) - 1).i32()};
    })[0]);
    first += wordBits * across.size;
  }
  inputs.push_back(scores);
  return k.map(scores.type(), inputs, [&](Val, Val col, const Vals &x) {
    const Val bit = bitOf(col);
    Val word = x[0];
    for (size_t i = 1; i < words.size(); ++i)
      word = select(bit >= i * wordBits, x[i], word);
    return Vals{select((word & (1 << bit % wordBits)) != 0, x.back(), minusInfinity)};
  })[0];
}

} // namespace lanewise
