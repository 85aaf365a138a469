// Masks that read tensors or defeat intervals: they are right, and their empty tiles are not
// loaded.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Masks, allDevices());
NUMERIC_SUITE(SmallMasks, allDevices());

/// Members of a spec with `mask`, which may read the tensor `t`.
std::string reading(const std::string &mask, const std::string &dtype, int rank = 1) {
  std::string shape = R"("?")";
  while (--rank > 0)
    shape += R"(, "?")";
  return R"("mask_mod": ")" + mask + R"(", "aux": {"t": {"dtype": ")" + dtype + R"(", "shape": [)" +
         shape + "]}}";
}

const std::string documents = reading("t[b, q] == t[b, kv]", "i64", 2);
const std::string packedDocuments =
    R"("layout": "packed", )" + reading("t[q_start + q] == t[kv_start + kv]", "i32");
const std::string denseMask = reading("t[b, h, q, kv]", "bool", 4);
const std::string blockTable = reading(
    "block = t[b, h, q // 128, kv // 128]; block != 0 and (block == 2 or (q + kv) % 3 == 0)", "u8",
    4);

struct Span {
  int64_t begin, end;
};

/// Fills `t` by a function of its index.
void fill(Case &call, const std::function<double(const Dims &)> &value) {
  call["t"].generate([&](const Dims &index, int64_t) { return value(index); });
}

/// Gives a checked call NaN in some keys and values. A tile that is loaded spreads it to all its
/// rows, even at a weight of 0, so the caller can tell by the result of `queries`.
template <typename Launch>
void expectUnread(Case call, Span queries, Span keys, const Launch &launch) {
  const size_t axis = call.spec[key::layout] == Layout::Packed ? 0 : 2;
  const HostTensor before = call["out"].clone();
  for (const char *name : {"k", "v"}) {
    call[name] = call[name].clone();
    slice(call[name], axis, keys.begin, keys.end).poison();
  }
  call["out"] = call["out"].clone();
  launch(call);
  expectEqualBits(slice(call["out"], axis, queries.begin, queries.end),
                  slice(before, axis, queries.begin, queries.end));
}

#define EXPECT_UNREAD(call, ...)                                                                   \
  expectUnread(call, __VA_ARGS__, [&](const Case &poisoned) { launch(poisoned); })

HostTensor cellsFor(const Shape &shape) {
  return {DType::U8, {shape.batch, shape.qHeads, (shape.qLen + 63) / 64, (shape.kvLen + 63) / 64}};
}

// Long enough for whole groups of tiles to be skipped.
TEST_P(SmallMasks, Documents) {
  Case call(sharpSpec(documents), {1, 1, 1, 70, 12300});
  call.scalars["max_seqlen_kv"] = int64_t(1); // Picks the prefill variant.
  // Their low halves are all 0.
  fill(call, [](const Dims &at) { return at[1] < 128 || at[1] == 12287 ? 0 : -0x1p40; });
  expectMatch(call);
  EXPECT_UNREAD(call, {0, 70}, {128, 12160});
}

TEST_P(SmallMasks, PackedDocuments) {
  // A call of up to 512 keys may take the decode variant, which has no summaries for so few.
  Case call(sharpSpec(packedDocuments), ragged(2, 1, {70, 0, 3}, {270, 250, 20}));
  fill(call, [](const Dims &at) { return at[0] >= 128 && at[0] < 256 ? 5 : at[0] % 2 - 1; });
  expectMatch(call);
  EXPECT_UNREAD(call, {0, 73}, {128, 256});
}

TEST_P(SmallMasks, BlockTable) {
  Case call(sharpSpec(blockTable), {1, 2, 1, 70, 300});
  fill(call, [](const Dims &at) { return at[3] == 1 ? 0 : 1 + at[1]; });
  expectMatch(call);
  EXPECT_UNREAD(call, {0, 70}, {128, 256});
}

TEST_P(SmallMasks, CellsAreWrittenAndRead) {
  Case call(sharpSpec(denseMask), {1, 2, 1, 70, 270});
  call["t"] = slice(call["t"], 1, 0, 1);
  fill(call, [](const Dims &at) { return at[3] < 128 || (at[3] == 269 && at[2] == 63); });
  call.tensors["mask_tiles_out"] = cellsFor(call.shape);
  expectOutputsMatch(call);
  const HostTensor expected = cellsFor(call.shape);
  expected.generate(
      [](const Dims &at, int64_t) { return at[3] < 2 ? 2 : at[3] == 4 && at[2] == 0; });
  expectEqualBits(call["mask_tiles_out"], expected);

  call.tensors.erase("mask_tiles_out");
  call.tensors["mask_tiles"] = expected;
  EXPECT_UNREAD(call, {0, 70}, {128, 256});
}

TEST_P(Masks, DocumentsOfEachRow) {
  Case call(sharpSpec(documents), {2, 2, 1, 901, 901});
  fill(call, [](const Dims &at) { return -((at[1] + 100 * at[0]) / 350 << 33); });
  expectMatch(call);
  EXPECT_UNREAD(call, {0, 120}, {384, 901});
  EXPECT_UNREAD(call, {800, 901}, {0, 128});
  fill(call, [](const Dims &at) { return (at[1] / 150 * 7 + at[0]) % 5 - 2; });
  expectMatch(call);
}

TEST_P(Masks, DocumentsFarApart) {
  Case call(sharpSpec(documents), {1, 1, 1, 70, 40000});
  call.scalars["max_seqlen_kv"] = int64_t(1);
  fill(call, [](const Dims &at) { return at[1] >= 70 && at[1] != 24575 && at[1] < 39990; });
  expectMatch(call);
  EXPECT_UNREAD(call, {0, 70}, {128, 24448});
  EXPECT_UNREAD(call, {0, 70}, {24576, 39936});
}

TEST_P(Masks, PackedDocumentsOfRaggedLengths) {
  const Dims lengths = {300, 0, 1, 4200, 129};
  Case call(sharpSpec(packedDocuments), ragged(2, 1, lengths, lengths));
  fill(call, [](const Dims &at) { return at[0] / 190 * 3 % 11 - 5; });
  expectMatch(call);
}

TEST_P(Masks, PagedKeysOfEachHead) {
  Case call(sharpSpec(chunked + ", " + reading("t[b, h, kv] > 0", "i8", 3)),
            ragged(4, 2, {70, 1, 90}, {500, 300, 90}));
  fill(call, [](const Dims &at) { return (at[2] / 128 + at[0]) % 5 == at[1] ? 1 : -1; });
  expectMatch(call);
}

TEST_P(Masks, PrefixOfEachQuery) {
  const std::string json = sharpSpec(reading("kv < t[t[q] & 1] + t[q]", "i32"));
  for (const int64_t qLen : {3, 601}) {
    Case call(json, {1, 2, 1, qLen, 700});
    fill(call, [](const Dims &at) { return at[0] < 2 ? 1 : at[0] < 400 ? 250 - at[0] : 690; });
    expectMatch(call);
    EXPECT_UNREAD(call, {0, std::min<int64_t>(qLen, 200)}, {256, 700});
  }
}

TEST_P(Masks, Padding) {
  Case call(sharpSpec(causal + ", " + reading("t[b, kv]", "bool", 2)), {2, 2, 1, 500, 500});
  fill(call, [](const Dims &at) { return at[1] >= 256 + 37 * at[0]; });
  expectMatch(call);
  EXPECT_UNREAD(call, {0, 500}, {0, 256});
}

TEST_P(Masks, BlockTableAtRaggedLengths) {
  Case call(sharpSpec(blockTable), {2, 2, 1, 777, 900});
  fill(call, [](const Dims &at) { return at[3] > at[2] ? 0 : (at[0] + at[1] + at[3]) % 3; });
  expectMatch(call);
  EXPECT_UNREAD(call, {0, 128}, {384, 900});
}

// Each key is a node, in depth-first order, and sees the subtree from itself up to `t`.
TEST_P(Masks, TreeBySubtreeEnds) {
  Case call(sharpSpec(reading("kv <= q and q < t[kv]", "i16")), {1, 2, 1, 800, 800});
  fill(call, [](const Dims &at) { return at[0] < 20 ? 800 : at[0] < 400 ? 400 : at[0] + 9; });
  expectMatch(call);
  EXPECT_UNREAD(call, {600, 800}, {128, 384});
}

TEST_P(Masks, SharedDenseMaskIsClassifiedUnasked) {
  Case call(sharpSpec(reading("t[q, kv]", "bool", 2)), {2, 4, 1, 530, 600});
  fill(call, [](const Dims &at) { return at[1] < 128 || (at[1] >= 384 && at[1] <= at[0]); });
  expectMatch(call);
  EXPECT_UNREAD(call, {0, 530}, {128, 384});
}

TEST_P(Masks, CellsOfAHash) {
  const std::string json =
      sharpSpec(R"j("mask_mod": "((q // 64 + h) ^ (kv // 128) ^ (kv_len // 600)) % 8 < 2")j");
  for (const int64_t qLen : {5, 130}) {
    Case call(json, decode(2, 1, qLen, {700, 555}));
    call.shape.kvLen = call["k"].shape[2];
    call.tensors["mask_tiles_out"] = cellsFor(call.shape);
    expectMatch(call);
    EXPECT_UNREAD(call, {0, qLen}, {512, 700});
  }
}

TEST_P(Masks, ASpecMayCallItsOwnTensorMaskTiles) {
  expectMatch({sharpSpec(R"("mask_mod": "mask_tiles[q, kv]",
    "aux": {"mask_tiles": {"dtype": "bool", "shape": ["?", "?"]}})"),
               {1, 2, 1, 70, 130}});
}

TEST_P(Masks, WrongCellsAreRefused) {
  Case call(sharpSpec(denseMask), {1, 2, 1, 70, 270});
  call.tensors["mask_tiles"] = cellsFor({1, 2, 1, 70, 256});
  expectRefused(call, "k's length over 64");
  call.tensors["mask_tiles"] = cellsFor(call.shape);
  call.tensors["mask_tiles_out"] = cellsFor(call.shape);
  expectRefused(call, "must not be given with mask_tiles");
}

TEST_P(Masks, Strided) {
  Case call(sharpSpec(R"("mask_mod": "(kv - q) % 1024 < 16")"), {1, 1, 1, 100, 1400});
  expectMatch(call);
  EXPECT_UNREAD(call, {0, 100}, {128, 1024});
}

TEST_P(Masks, Neighbourhood) {
  Case call(sharpSpec(R"("scalars": {"w": 512},
    "mask_mod": "abs(q // w - kv // w) <= 1 and abs(q % w - kv % w) <= 3")"),
            {1, 1, 1, 100, 1500});
  expectMatch(call);
  for (const Span keys : {Span{128, 512}, {640, 1500}})
    EXPECT_UNREAD(call, {0, 100}, keys);
}

} // namespace
} // namespace lanewise::numeric
