// Writing tokens into the slots of a paged cache.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(SmallCacheWrite, allDevices());

const std::string plain = specOf("f16", 72, R"("v_head_dim": 512)", "cache_write");

TEST_P(SmallCacheWrite, FillsTheNamedSlotsAlone) {
  Case call(plain, {.kvHeads = 3, .qLen = 20});
  call["k"] = rearranged(call["k"], {0, 2, 1, 3}, 8);
  expectMatch(call);
  // A server pads its tokens, but not their slots.
  call["slot_mapping"] = slice(call["slot_mapping"], 0, 0, 0);
  expectMatch(call);
}

TEST_P(SmallCacheWrite, Quantises) {
  for (const bool perHead : {true, false})
    expectMatch({specOf("bf16", 64, R"("kv_dtype": "e4m3")", "cache_write"),
                 {.kvHeads = 2, .qLen = 33, .scalePerHead = perHead}});
}

TEST_P(SmallCacheWrite, SlotsOutsideTheCacheAreCaught) {
  for (const double slot : {-2.0, 32.0, 0x1p32}) {
    Case call(plain, {.kvHeads = 1, .qLen = 5});
    call["slot_mapping"].set({3}, slot);
    expectCaught(call, "slot_mapping");
  }
}

} // namespace
} // namespace lanewise::numeric
