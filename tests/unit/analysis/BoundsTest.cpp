#include "compiler/Analysis/Explain.h"
#include "runtime/Error.h"
#include "tests/unit/analysis/Harness.h"

#include <gtest/gtest.h>

namespace lanewise::test {
namespace {

Answer bruteForce(mlir::Region &mask, const Position &lo, const Position &hi) {
  Answer answer{false, true};
  Position at = lo;
  const auto each = [&](lw::ModArg name) {
    return llvm::seq_inclusive(lo.names[name], hi.names[name]);
  };
  for (const int64_t h : each(lw::H))
    for (const int64_t q : each(lw::Q))
      for (const int64_t kv : each(lw::Kv)) {
        at.names[lw::H] = h;
        at.names[lw::Q] = q;
        at.names[lw::Kv] = kv;
        const bool keep = std::get<int64_t>(at.evaluate(mask)) != 0;
        answer = {answer.may || keep, answer.must && keep};
      }
  return answer;
}

Position farCorner(Position at, Random &random) {
  at.names[lw::H] += random.below(4) == 0;
  at.names[lw::Q] += random.below(4);
  at.names[lw::Kv] += random.below(5);
  return at;
}

TEST(Bounds, RandomMasksAreNeverMisjudged) {
  Random random(2);
  int boxes = 0, decided = 0;
  for (int trial = 0; trial < 600; ++trial) {
    const std::string text = random.boolean(1 + trial % 4);
    SCOPED_TRACE(text);
    Module plain(maskSpec(text), "");
    Module bounded(maskSpec(text), trial % 3 ? "lw-mask-bounds,lw-narrow-mods" : "lw-mask-bounds");
    for (int sample = 0; sample < 10; ++sample, ++boxes) {
      const Position lo = random.position(), hi = farCorner(lo, random);
      const Answer claim = bound(bounded.op().getBounds(), lo, hi);
      if (claim.may && !claim.must)
        continue;
      ++decided;
      ASSERT_EQ(claim, bruteForce(plain.op().getMask(), lo, hi));
    }
  }
  EXPECT_GT(decided, boxes / 2);
}

TEST(Bounds, UsualMasksAreExact) {
  Random random(3);
  for (const char *keys : {R"("causal": true)",
                           R"("window": [3, 2])",
                           R"("window": [0, 0])",
                           R"("causal": true, "window": [6, null])",
                           R"("mask_mod": "q - kv <= n")",
                           R"("mask_mod": "kv >= q_pos - n")",
                           R"("mask_mod": "abs(q - kv) < 6")",
                           R"("mask_mod": "q // 8 == kv // 8")",
                           R"("mask_mod": "kv // n <= q // n")",
                           R"("mask_mod": "kv < n * q")",
                           R"("mask_mod": "kv >> 2 != q >> 3")",
                           R"("mask_mod": "kv % 16 < 5")",
                           R"("mask_mod": "kv < bytes[b] % 16")",
                           R"("mask_mod": "not kv > q")",
                           R"("mask_mod": "(q - kv) * -0.5 < x")",
                           R"("mask_mod": "ints[q] < ints[kv]")",
                           R"("mask_mod": "flags[bytes[kv // 4] + h]")",
                           R"("mask_mod": "longs[q] > longs[kv_start + kv] * 3")",
                           R"j("mask_mod": "flags[q // 16 + kv // 16]")j",
                           R"j("mask_mod": "q ^ 5 > kv | 2")j",
                           R"("mask_mod": "end = q if b % 2 == 0 else q + 3; kv <= end")"}) {
    SCOPED_TRACE(keys);
    Module plain(specWith(keys), ""), bounded(specWith(keys), "lw-mask-bounds,lw-narrow-mods");
    for (int sample = 0; sample < 100; ++sample) {
      Position lo = random.position();
      lo.n = random.below(12) - 3;
      const Position hi = farCorner(lo, random);
      ASSERT_EQ(bound(bounded.op().getBounds(), lo, hi), bruteForce(plain.op().getMask(), lo, hi));
    }
  }
}

TEST(Bounds, AWrapInsideTheBoxIsPartial) {
  Module module(maskSpec("kv + n > 0"), "lw-mask-bounds,lw-narrow-mods");
  const auto from = [&](int64_t first, int64_t last) {
    Position lo{.n = INT64_MAX - 10}, hi = lo;
    lo.names[lw::Kv] = first;
    hi.names[lw::Kv] = last;
    return bound(module.op().getBounds(), lo, hi);
  };
  EXPECT_EQ(from(0, 10), (Answer{true, true}));
  EXPECT_EQ(from(5, 15), (Answer{true, false}));
  EXPECT_EQ(from(11, 20), (Answer{false, false}));
}

std::string picture(const Spec &spec, const TileGrid &grid) {
  std::string text;
  for (const auto &row : classifyTiles(spec, grid)) {
    for (const TileClass tile : row)
      text += tile == TileClass::Empty ? '.' : tile == TileClass::Full ? '#' : '+';
    text += ' ';
  }
  return text;
}

TEST(Tiles, Pictures) {
  const TileGrid square{12, 12, 4, 4};
  EXPECT_EQ(picture(specWith(R"("causal": false)"), square), "### ### ### ");
  EXPECT_EQ(picture(specWith(R"("causal": true)"), square), "+.. #+. ##+ ");
  EXPECT_EQ(picture(specWith(R"("causal": true)"), {5, 9, 4, 4}), "#+. ### ");
  EXPECT_EQ(picture(maskSpec("q - kv < n"), square), "### +## .+# ");
  EXPECT_EQ(picture(maskSpec("kv <= q and ints[q] == ints[kv]"), square), "+.. ++. +++ ");
  EXPECT_EQ(picture(maskSpec("kv <= q or kv < ints[b]"), square), "+++ #++ ##+ ");
  EXPECT_EQ(picture(maskSpec("kv <= q"), {0, 12, 4, 4}), "");
}

TEST(Tiles, BadGridsAreRefused) {
  for (const TileGrid &grid : {TileGrid{8, 8, 0, 4}, TileGrid{-1, 8, 4, 4},
                               TileGrid{8, INT64_MAX, 4, 4}, TileGrid{1 << 20, 1 << 20, 1, 1}})
    EXPECT_THROW(classifyTiles(maskSpec("kv <= q"), grid), Error);
}

} // namespace
} // namespace lanewise::test
