#include "templates/Kit/Softmax/Dropout.h"

#include "templates/Kit/Ir/Philox.h"
#include "templates/Kit/Ir/Settings.h"

namespace lanewise {
namespace {

constexpr int rounds = 10, queryBits = 8, keyBits = 24;

/// The position without `bits`, and those alone.
std::pair<Val, Val> split(const Dropout::Position &at, int bits) {
  const int known = bits & ((at.alignment & -at.alignment) - 1);
  const Val rest = at.begin + (at.offset & ~known);
  return {rest & ~(bits & ~known), (at.offset & known) | (rest & (bits & ~known))};
}

} // namespace

Dropout::Dropout(KernelBuilder &k, mlir::Attribute rate, const Val &batch) {
  const Val dropped = Scale(rate).value(k);
  gain = select(dropped < 1.0, 1.0 / (1.0 - dropped), 0.0);
  threshold = (dropped * 65536.0 + 0.5).i32();
  const Val address = k.wideArgument("dropout_seed.address");
  const Val offset = k.read(address + 8, k.getI64Type());
  const auto words = philox(k.read(address, k.getI64Type()),
                            {offset.i32(), (offset >> 32).i32(), batch, k.i32(0)}, rounds);
  key = words[0].u64() | words[1].u64() << 32;
}

Dropout Dropout::within(const Val &counter) const {
  Dropout same = *this;
  const Val zero = (counter >> 31).u64();
  same.key = key ^ (zero << 32 | zero);
  return same;
}

Val Dropout::keeps(const Val &head, const Position &q, const Position &kv) const {
  const auto [queries, half] = split(q, queryBits);
  const auto [keys, which] = split(kv, keyBits);
  const auto words = philox(key, {keys, queries, head, head.emitter().i32(0)}, rounds);
  const Val odd = (which & 8) != 0;
  const Val word =
      select((which & 16) != 0, select(odd, words[3], words[2]), select(odd, words[1], words[0]));
  return (word >> half * 2 & 0xffff) >= threshold;
}

} // namespace lanewise
