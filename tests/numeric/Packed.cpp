// Packed batches, with their own keys or over a paged cache.
#include "tests/numeric/Numeric.h"

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Packed, allDevices());

TEST_P(Packed, UnevenLengths) {
  const Dims lengths = {1, 513, 63, 64, 65, 2, 127, 128, 129, 17};
  expectMatch({sharpSpec(packed), ragged(4, 2, lengths, lengths)});
}

TEST_P(Packed, QueriesAndKeysDifferInNumber) {
  for (int64_t group : {1, 3})
    expectMatch({sharpSpec(packed), ragged(2 * group, 2, {5, 200, 1, 70}, {300, 33, 129, 70})});
}

TEST_P(Packed, EmptySequences) {
  for (const std::string &keys : {packed, chunked}) {
    expectMatch(
        {sharpSpec(keys), ragged(2, 1, {0, 40, 0, 0, 9, 130, 0}, {0, 40, 50, 0, 0, 131, 0})});
    expectMatch({sharpSpec(keys), ragged(2, 1, {0, 0}, {0, 20})});
    Case noKeys(sharpSpec(keys), ragged(2, 1, {3, 70}, {0, 0}));
    launch(noKeys);
    expectAll(noKeys["out"], 0);
    expectAll(noKeys["lse"], -inf);
  }
}

TEST_P(Packed, RowsPastTheLastSequenceAreUntouched) {
  for (const std::string &keys : {packed, chunked}) {
    for (int64_t last : {0, 1, 70}) {
      Shape shape = ragged(4, 2, {2, last}, {900, 100});
      shape.spareTokens = 150;
      Case call(sharpSpec(keys), shape);
      expectMatch(call);
      const HostTensor spare = slice(call["out"], 0, 2 + last, 152 + last);
      expectEqualBits(spare, HostTensor(spare.dtype, spare.shape));
    }
  }
}

TEST_P(Packed, NaNInTheNextSequence) {
  Case call(sharpSpec(packed), ragged(2, 1, {70, 50}, {70, 50}));
  expectMatch(call);
  const HostTensor clean = slice(call["out"].clone(), 0, 0, 70);
  for (const char *name : {"q", "k", "v"})
    slice(call[name], 0, 70, 120).poison();
  launch(call);
  expectEqualBits(slice(call["out"], 0, 0, 70), clean);
}

TEST_P(Packed, MoreSequencesThanThreadsInABlock) {
  Dims qLens, kvLens;
  for (int64_t b = 0; b < 1100; ++b) {
    qLens.push_back(b * 7 % 4);
    kvLens.push_back(b * 11 % 13);
  }
  expectMatch({sharpSpec(packed), ragged(1, 1, qLens, kvLens)});
}

TEST_P(Packed, ModsSeeEachSequencesStart) {
  const std::string json = sharpSpec(R"j("layout": "packed",
    "mask_mod": "doc[kv_start + kv] == doc[kv_start + max(q_pos, 0)]",
    "score_mod": "score * gain[q_start + q] + (b + h) * kv / (q_len + kv_len)",
    "aux": {"doc": {"dtype": "i32", "shape": ["?"]}, "gain": {"dtype": "f32", "shape": ["?"]}})j");
  for (const Dims &qLens : {Dims{131, 0, 77, 200}, Dims{1, 0, 3, 2}}) {
    Case call(json, ragged(4, 2, qLens, {131, 3, 401, 150}));
    call["doc"].generate([](const Dims &index, int64_t) { return index[0] / 45 % 3; });
    expectMatch(call);
  }
}

TEST_P(Packed, StridedAndWithoutLse) {
  Case call(sharpSpec(packed), ragged(4, 2, {77, 1, 140}, {77, 200, 141}));
  for (const char *name : {"q", "v"})
    call[name] = rearranged(call[name], {1, 0, 2}, 8);
  for (const char *name : {"k", "out"})
    call[name] = rearranged(call[name], {0, 1, 2}, 16);
  call["lse"] = rearranged(call["lse"], {1, 0}, 3);
  expectMatch(call);
  call.tensors.erase("lse");
  expectMatch(call);
}

TEST_P(Packed, ChunksMixedWithSingleTokens) {
  const Shape shape =
      ragged(6, 2, {1, 260, 1, 1, 0, 17, 4, 1}, {1500, 700, 1, 16, 40, 17, 333, 49});
  for (const std::string &keys : {chunked, chunked + andRowMods}) {
    Case call(sharpSpec(keys), shape);
    call.add("sinks", DType::F32, {0, 4.5, -3, -inf, 9, 2});
    expectMatch(call);
  }
}

TEST_P(Packed, WrongHintsGiveRightResults) {
  const std::vector<std::pair<int64_t, int64_t>> hints = {
      {1, 1}, {1, 2000}, {150, 16}, {150, 2000}, {1 << 29, 1 << 20}};
  for (const std::string &keys : {packed, chunked}) {
    Case call(sharpSpec(keys), ragged(2, 1, {1, 150, 20}, {2000, 170, 300}));
    for (auto [queries, length] : hints) {
      for (int64_t partition : {0, 256}) {
        SCOPED_TRACE(testing::Message() << queries << ", " << length << ", " << partition);
        // Partitions of a huge length would need a huge workspace.
        call.scalars = {{"max_seqlen_q", queries},
                        {"max_seqlen_kv", partition ? std::min<int64_t>(length, 4096) : length},
                        {"partition_size", partition}};
        expectMatch(call);
      }
    }
  }
}

/// Gives every tensor of `call` the contents that a call with fewer tokens has.
void shrink(const Case &call, Shape shape) {
  Case tight(call.json, shape);
  auto missing = [&](const char *name, size_t axis) {
    return call.tensors.at(name).shape[axis] - tight[name].shape[axis];
  };
  shape.spareTokens += missing("q", 0);
  if (call.spec[key::pageSize]) {
    shape.sparePages += missing("k", 0);
    shape.spareEntries += missing("block_table", 1);
  }
  shape.pageSeed = 5;
  for (const auto &[name, tensor] : Case(call.json, shape).tensors)
    copy(tensor, call.tensors.at(name));
}

NUMERIC_SUITE(Graphs, realDevices());

const Dims twoLiveRows = {0, 0, 0, 590, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 77, 0};

TEST_P(Graphs, DecodeReplayedWithTwoLiveRows) {
  for (int64_t partition : {0, 256}) {
    Case call(sharpSpec(paged), decode(4, 1, 1, Dims(16, 600)));
    call.scalars["partition_size"] = partition;
    expectReplayMatches(call, [&] { shrink(call, decode(4, 1, 1, twoLiveRows)); });
  }
}

TEST_P(Graphs, ChunksReplayedWithTwoLiveRows) {
  Case call(sharpSpec(chunked), ragged(4, 1, Dims(16, 5), Dims(16, 600)));
  Dims qLens(16);
  qLens[3] = 1;
  qLens[14] = 70;
  expectReplayMatches(call, [&] { shrink(call, ragged(4, 1, qLens, twoLiveRows)); });
}

TEST_P(Graphs, PrefillReplayedWithTwoLiveRows) {
  Case call(sharpSpec(packed), ragged(2, 1, Dims(16, 50), Dims(16, 50)));
  expectReplayMatches(call, [&] { shrink(call, ragged(2, 1, twoLiveRows, twoLiveRows)); });
}

} // namespace
} // namespace lanewise::numeric
