// The merge of two partial results.
#include "tests/numeric/Numeric.h"

#include <cmath>

namespace lanewise::numeric {
namespace {

NUMERIC_SUITE(Merge, allDevices());

const Shape rows{3, 5, 5, 7, 7};

TEST_P(Merge, DTypesAndDims) {
  for (const std::string &json : {specOf("f16", 64, "", "merge"), specOf("bf16", 72, "", "merge"),
                                  specOf("f32", 256, "", "merge")})
    for (const Shape &shape :
         {rows, Shape{1, 1, 1, 1, 1}, Shape{0, 2, 2, 3, 3}, Shape{2, 3, 3, 130, 130}})
      expectMatch({json, shape});
}

TEST_P(Merge, TwoEmptyParts) {
  Case call(sharpSpec("", "merge"), rows);
  for (const std::string part : {"_a", "_b"}) {
    call["lse" + part].fill(-inf);
    call["out" + part].poison();
  }
  launch(call);
  expectAll(call["out"], 0);
  expectAll(call["lse"], -inf);
}

/// Gives every row of both parts a finite output and LSE.
Case fullParts(const std::string &json) {
  Case call(json, rows);
  for (double phase = 1; const char *name : {"out_a", "out_b", "lse_a", "lse_b"}) {
    call[name].generate(
        [&](const Dims &, int64_t place) { return 2 * std::sin(phase * double(place + 1)); });
    ++phase;
  }
  return call;
}

TEST_P(Merge, NaNInAnEmptyPart) {
  for (const auto &[empty, full] :
       {std::pair<std::string, std::string>{"_a", "_b"}, {"_b", "_a"}}) {
    Case call = fullParts(sharpSpec("", "merge"));
    call["lse" + empty].fill(-inf);
    call["out" + empty].poison();
    launch(call);
    expectEqualBits(call["out"], call["out" + full]);
    expectEqualBits(call["lse"], call["lse" + full]);
  }
}

TEST_P(Merge, HugeLse) {
  const std::vector<double> values = {-3e38, -1e4, 0, 100, 101, 3e38};
  Case call = fullParts(sharpSpec("", "merge"));
  call["lse_a"].generate([&](const Dims &, int64_t place) { return values[place % 6]; });
  call["lse_b"].generate([&](const Dims &, int64_t place) { return values[place / 6 % 6]; });
  expectMatch(call);
}

TEST_P(Merge, InPlace) {
  for (const std::string part : {"_a", "_b"}) {
    Case call(sharpSpec("", "merge"), {4, 8, 8, 50, 50});
    call["out"] = call["out" + part];
    call["lse"] = call["lse" + part];
    expectMatch(call);
  }
}

TEST_P(Merge, StridedViewsAndWithoutLse) {
  Case call(sharpSpec("", "merge"), rows);
  call["out_a"] = rearranged(call["out_a"], {0, 2, 1, 3}, 0);
  call["out_b"] = rearranged(call["out_b"], {0, 1, 2, 3}, 8);
  call["out"] = rearranged(call["out"], {2, 1, 0, 3}, 16);
  call["lse_a"] = rearranged(call["lse_a"], {2, 0, 1}, 0);
  call["lse"] = rearranged(call["lse"], {1, 2, 0}, 3);
  expectMatch(call);
  call.tensors.erase("lse");
  expectMatch(call);
}

TEST_P(Merge, TwoHalvesMakeTheWhole) {
  const Shape shape{2, 4, 2, 33, 300};
  Case whole(sharpSpec(), shape), merge(sharpSpec("", "merge"), shape);
  for (int64_t cut : {0, 131}) {
    for (const std::string part : {"_a", "_b"}) {
      Case half = whole;
      for (const char *name : {"k", "v"})
        half[name] = part == "_a" ? slice(whole[name], 2, 0, cut) : slice(whole[name], 2, cut, 300);
      half["out"] = merge["out" + part];
      half["lse"] = merge["lse" + part];
      launch(half);
    }
    const harness::Tensors before = harness::snapshot(whole.spec, whole.tensors);
    merge["out"] = whole["out"];
    merge["lse"] = whole["lse"];
    launch(merge);
    expectRight(whole, before);
  }
}

} // namespace
} // namespace lanewise::numeric
