#include "tests/simulator/Machine.h"

#include <cstring>

namespace lanewise::simulator {

Bits Warp::ballot(size_t operand) const {
  const Bits *flags = in(operand);
  Bits mask = 0;
  for (int lane = 0; lane < lanes; ++lane)
    mask |= (flags[lane] & 1) << lane;
  return mask & active;
}

void Warp::requireConverged() const {
  if (active != lowBits(lanes))
    fault("divergent: only ", std::popcount(active), " of ", lanes,
          " lanes reach an instruction that takes the whole warp");
}

Bits Warp::uniform(size_t operand) const {
  const Bits value = in(operand)[std::countr_zero(active)];
  forActive([&](int lane) {
    if (in(operand)[lane] != value)
      fault("divergent: operand ", operand, " must be the same in all lanes, but differs in lane ",
            lane);
  });
  return value;
}

size_t Warp::gather(int lane, size_t first, size_t bytes, std::span<std::byte> to) const {
  const size_t count = current->in.size() - first;
  if (count * bytes > to.size())
    fault("no instruction moves ", count * bytes, " bytes at once");
  for (size_t i = 0; i < count; ++i)
    std::memcpy(&to[i * bytes], &in(first + i)[lane], bytes);
  return count * bytes;
}

void Warp::scatter(int lane, size_t bytes, const std::byte *from) {
  for (size_t i = 0; i < current->out.size(); ++i) {
    out(i)[lane] = 0;
    std::memcpy(&out(i)[lane], from + i * bytes, bytes);
  }
}

} // namespace lanewise::simulator
