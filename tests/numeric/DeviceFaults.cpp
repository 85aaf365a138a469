// Bad input that only the device sees. It must not lead to an access outside a tensor.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(DeviceFaults, allDevices());

/// Attention with few queries and with many, and an append; all packed and paged.
std::vector<Case> pagedCalls(const std::string &attention, const std::string &append) {
  const Shape few = ragged(4, 2, {1, 2, 1}, {600, 40, 70});
  const Shape many = ragged(4, 2, {70, 2, 30}, {200, 40, 70});
  return {{attention, few}, {attention, many}, {append, many}};
}

TEST_P(DeviceFaults, WildPages) {
  for (Case &call :
       pagedCalls(sharpSpec(chunked), sharpSpec(packedRows + andInterleaved, "append"))) {
    for (double page : {-1.0, double(call["k"].shape[0]), 0x1p21, least, most}) {
      SCOPED_TRACE(page);
      call["block_table"].set({1, 2}, page);
      call["block_table"].set({2, 4}, page);
      expectCaught(call, "block_table");
    }
  }
}

TEST_P(DeviceFaults, WildLengths) {
  for (Case &call :
       pagedCalls(sharpSpec(chunked), sharpSpec(packedRows + andInterleaved, "append"))) {
    for (double length : {-1.0, double(call["block_table"].shape[1] * 16 + 1), least, most}) {
      SCOPED_TRACE(length);
      call["kv_lens"].set({2}, length);
      expectCaught(call, "kv_lens");
    }
  }
}

TEST_P(DeviceFaults, WildLengthsInADenseAppend) {
  Case call(sharpSpec("", "append"), decode(2, 2, 5, {20, 20, 20, 20}));
  call.add("kv_lens", DType::I32, {least, -1, most, 22});
  expectCaught(call, "kv_lens");
}

TEST_P(DeviceFaults, WildQueryStarts) {
  for (Case &call :
       pagedCalls(sharpSpec(chunked), sharpSpec(packedRows + andInterleaved, "append"))) {
    for (const std::vector<double> &starts : wildStarts(double(call["q"].shape[0]))) {
      SCOPED_TRACE(testing::PrintToString(starts));
      call.add("cu_seqlens_q", DType::I32, starts);
      expectCaught(call, "cu_seqlens_q");
    }
  }
}

TEST_P(DeviceFaults, WildKeyStarts) {
  for (int64_t qLen : {1, 70}) {
    Case call(sharpSpec(packed), ragged(4, 2, {qLen, 2, 1}, {600, 40, 70}));
    for (const std::vector<double> &starts : wildStarts(710)) {
      SCOPED_TRACE(testing::PrintToString(starts));
      call.add("cu_seqlens_kv", DType::I32, starts);
      expectCaught(call, "cu_seqlens_kv");
    }
  }
}

TEST_P(DeviceFaults, OverlappingSequencesStayWithinThePlan) {
  // Half of the sequences claim every query, which is far more work than the shapes imply.
  Case call(sharpSpec(chunked), ragged(2, 1, Dims(40, 4), Dims(40, 100)));
  call["cu_seqlens_q"].generate([](const Dims &index, int64_t) { return index[0] % 2 * 160; });
  for (int64_t partition : {0, 16}) {
    call.scalars["partition_size"] = partition;
    expectCaught(call, "cu_seqlens_q");
  }
}

TEST_P(DeviceFaults, PositionsPastTheRotaryTables) {
  Case call(sharpSpec(pagedRows + andHalves, "append"), decode(2, 2, 3, {300, 5}));
  for (const char *name : {"rotary_cos", "rotary_sin"})
    call[name] = gather(call[name], {0, 1, 2, 3, 4});
  expectCaught(call, onGpu() ? "kv_lens" : "rotary_cos");
}

} // namespace
} // namespace lanewise::numeric
