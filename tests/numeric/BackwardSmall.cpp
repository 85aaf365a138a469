// Each path of the backward pass, at sizes that suit a sanitizer and the CPU model of a GPU.
#include "tests/numeric/Backward.h"

namespace lanewise::numeric {
namespace {

BACKWARD_SUITE(SmallBackward, allDevices());

TEST_P(SmallBackward, Causal) { expectMatch({sharp(causal), {1, 2, 1, 140, 150}}); }

TEST_P(SmallBackward, Deterministic) {
  expectMatch({sharp(causal + andDeterministic), {1, 1, 1, 70, 270}});
}

TEST_P(SmallBackward, Dim128InBf16) {
  expectMatch({backwardSpec("bf16", 128, R"("layout": "bshd")"), {1, 1, 1, 70, 140}});
}

TEST_P(SmallBackward, Dim256) {
  expectMatch({backwardSpec("bf16", 256, causal), {1, 1, 1, 40, 90}});
}

TEST_P(SmallBackward, NaNPastKvLens) {
  expectMatch({sharp(causal), decode(1, 1, 33, {140, 0, 5})});
}

TEST_P(SmallBackward, Packed) {
  Shape shape = ragged(2, 1, {70, 0, 3, 4}, {70, 9, 140, 0});
  shape.spareTokens = 3;
  expectMatch({sharp(packed), shape});
}

TEST_P(SmallBackward, SinksAndLseGradient) {
  Case call(sharp(causal), {1, 3, 1, 40, 30});
  call.add("sinks", DType::F32, {3, -inf, -1});
  addLseGradient(call);
  expectGradients(call);
}

TEST_P(SmallBackward, Documents) {
  Case call(
      sharp(R"("mask_mod": "doc[q] == doc[kv]", "aux": {"doc": {"dtype": "i32", "shape": ["?"]}})"),
      {1, 1, 1, 150, 270});
  call["doc"].generate([](const Dims &at, int64_t) { return at[0] / 128; });
  expectGradients(call);
}

TEST_P(SmallBackward, Softcap) {
  expectMatch({sharp(modOver("2 * tanh(score / 2)")), {1, 1, 1, 70, 140}});
}

TEST_P(SmallBackward, LearntByHeadQueryAndKey) {
  expectMatch({sharp(modOver("score * gain[h] * row[q] + column[kv]",
                             {{"gain", 1}, {"row", 1}, {"column", 1}})),
               {1, 2, 1, 70, 70}});
}

TEST_P(SmallBackward, LearntByDiagonal) {
  expectMatch({sharp(modOver("score + t[h, kv - q + q_len]", {{"t", 2}})), {1, 1, 1, 70, 140}});
}

TEST_P(SmallBackward, LearntByTile) {
  expectMatch({sharp(modOver("score + t[h, q, kv]", {{"t", 3}})), {2, 1, 1, 70, 67}});
}

TEST_P(SmallBackward, LearntByGatherDeterministically) {
  expectMatch({sharp(modOver("score + t[q * kv % 37]", {{"t", 1}}) + andDeterministic),
               {1, 1, 1, 40, 140}});
}

TEST_P(SmallBackward, Dropout) {
  expectMatch({sharp(causal + R"(, "dropout": "p", "scalars": {"p": 0.3})"), {1, 2, 1, 70, 140}});
}

TEST_P(SmallBackward, LengthOutsideTheKeys) {
  Case call(sharp(causal), decode(1, 1, 20, {30, 40}));
  call["kv_lens"].set({1}, 41);
  slice(call["lse"], 0, 1, 2).poison();
  expectCaught(call, "kv_lens");
  if (!onGpu())
    return;
  const HostTensor row = slice(call["d_q"], 0, 1, 2);
  expectEqualBits(row, HostTensor(row.dtype, row.shape));
}

} // namespace
} // namespace lanewise::numeric
