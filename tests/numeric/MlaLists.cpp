// A sparse MLA's lists of indices.
#include "tests/numeric/Mla.h"

#include <array>
#include <cmath>

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(MlaLists, allDevices());

TEST_P(MlaLists, LengthsAtTheEdgesOfBlocks) {
  for (int64_t topk : {1, 63, 64, 65, 128, 129})
    for (bool lengths : {false, true})
      expectMatch({narrow, mlaShape(8, {4, 3}, {2000, 90},
                                    {.oriTopk = topk, .cmpTopk = topk, .topkLengths = lengths})});
}

TEST_P(MlaLists, LengthsFromNothingToAll) {
  Case call(narrow, mlaShape(8, {6}, {2000}, {.oriTopk = 70, .cmpTopk = 70}));
  const std::array<double, 6> lengths = {0, 0, 0, 5, 69, 70};
  for (const char *name : {"ori_topk_length", "cmp_topk_length"}) {
    call.tensors[name] = HostTensor(DType::I32, {6, 1});
    call[name].generate([&](const Dims &, int64_t q) { return lengths[q]; });
  }
  expectMatch(call);
  expectAll(slice(call["out"], 0, 0, 3), 0);
}

TEST_P(MlaLists, ARepeatedIndexCountsEachTime) {
  Case call(narrow,
            mlaShape(8, {4}, {900}, {.hasOri = false, .cmpTopk = 200, .wholeCaches = true}));
  call["q"].fill(0);
  call["cmp_sparse_indices"].generate([](const Dims &, int64_t place) { return place % 3 * 100; });
  expectMatch(call);
  EXPECT_NEAR(call["lse"].get({0, 3, 7}), std::log(200), 1e-5);
}

// Every entry that a valid index does not reach is NaN, so reading one would show.
TEST_P(MlaLists, InvalidIndicesAreSkipped) {
  Case call(narrow, mlaShape(8, {1, 1}, {1003, 1003},
                             {.oriTopk = 100, .cmpTopk = 200, .cmpLens = {260, 250}}));
  auto scatter = [&](const char *name, const std::vector<double> &invalid) {
    const HostTensor valid = call[name].clone();
    call[name].generate([&](const Dims &index, int64_t place) {
      return place % 3 == 0 ? invalid[place / 3 % invalid.size()] : valueAt(valid, index);
    });
  };
  scatter("ori_sparse_indices", {-1, -2, least, 0, 874, 1003, 1 << 20, most});
  scatter("cmp_sparse_indices", {-1, -2, least, 250, 259, 260, 1 << 20, most});
  expectMatch(call);
}

TEST_P(MlaLists, OnlyTheEndOfALongListIsValid) {
  Case call(narrow, mlaShape(16, {1}, {9000}, {.hasOri = false, .cmpTopk = 1000}));
  slice(call["cmp_sparse_indices"], 2, 0, 997).fill(-1);
  expectMatch(call);
  call["cmp_sparse_indices"].fill(-1);
  expectMatch(call);
  expectAll(call["out"], 0);
  expectAll(call["lse"], -inf);
}

} // namespace
} // namespace lanewise::numeric
