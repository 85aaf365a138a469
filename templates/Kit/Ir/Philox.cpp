#include "templates/Kit/Ir/Philox.h"

namespace lanewise {
namespace {

constexpr std::array<int64_t, 2> multipliers = {0xD2511F53, 0xCD9E8D57};
constexpr std::array<int64_t, 2> keySteps = {0x9E3779B9, 0xBB67AE85};

Val high(const Val &wide) { return (wide >> 32).i32(); }

} // namespace

std::array<Val, 4> philox(const Val &key, const Val &counter, int rounds) {
  const Val zero = key.emitter().i32(0);
  return philox(key, {counter.i32(), high(counter), zero, zero}, rounds);
}

std::array<Val, 4> philox(const Val &key, std::array<Val, 4> words, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const Val first = words[0].u64() * multipliers[0];
    const Val second = words[2].u64() * multipliers[1];
    words = {high(second) ^ words[1] ^ (key.i32() + round * keySteps[0]), second.i32(),
             high(first) ^ words[3] ^ (high(key) + round * keySteps[1]), first.i32()};
  }
  return words;
}

} // namespace lanewise
