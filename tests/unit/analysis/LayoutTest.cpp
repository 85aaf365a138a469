#include "dialects/Tile/Layout.h"

#include <gtest/gtest.h>

#include <set>

namespace lanewise::tile {
namespace {

/// Four warps' accumulator of 64 rows and `cols` columns.
Layout accumulator(int cols) {
  return {{{4, Axis::Col, 2}, {8, Axis::Row, 1}, {4, Axis::Row, 16}},
          {{2, Axis::Col, 1}, {2, Axis::Row, 8}, {cols / 8, Axis::Col, 8}}};
}

TEST(Layout, PlacesTheHeadersExample) {
  EXPECT_EQ(accumulator(8).ofThread(6) + accumulator(8).ofValue(3), (Coord{9, 5}));
}

TEST(Layout, HoldsEachElementOnce) {
  for (const int cols : {8, 80, 176}) {
    const Layout layout = accumulator(cols);
    EXPECT_EQ(layout.shape(), (Coord{64, cols}));
    EXPECT_EQ(layout.threadCount(), 128);
    EXPECT_EQ(layout.valueCount(), cols / 2);
    std::set<std::pair<int, int>> held;
    for (int thread = 0; thread < layout.threadCount(); ++thread)
      for (int value = 0; value < layout.valueCount(); ++value) {
        const Coord at = layout.ofThread(thread) + layout.ofValue(value);
        held.emplace(at.row, at.col);
      }
    EXPECT_EQ(std::ssize(held), 64 * cols);
    EXPECT_EQ(*held.rbegin(), std::pair(63, cols - 1));
  }
}

TEST(Layout, FindsAValueByItsOffset) {
  const Layout layout = accumulator(80);
  for (int value = 0; value < layout.valueCount(); ++value)
    EXPECT_EQ(layout.valueAt(layout.ofValue(value)), value);
  EXPECT_EQ(layout.valueAt({0, 2}), -1);
}

TEST(Layout, ReducedLayoutsKeepEachThreadsRows) {
  const Layout layout = accumulator(80), perRow = layout.perRow(), perThread = layout.perThread();
  EXPECT_EQ(perRow.shape(), (Coord{64, 1}));
  EXPECT_EQ(perThread.shape(), (Coord{64, 4}));
  EXPECT_EQ(perRow.valueCount(), 2);
  EXPECT_EQ(perRow.ofValue(1), (Coord{8, 0}));
  for (int thread = 0; thread < layout.threadCount(); ++thread) {
    const int row = layout.ofThread(thread).row;
    EXPECT_EQ(perRow.ofThread(thread), (Coord{row, 0}));
    EXPECT_EQ(perThread.ofThread(thread), (Coord{row, thread % 4}));
  }
  EXPECT_EQ(perThread.perRow(), perRow);
  EXPECT_EQ(perRow.perThread(), perRow);
}

TEST(Layout, EqualLayoutsHashAlike) {
  EXPECT_EQ(hash_value(accumulator(80)), hash_value(accumulator(80)));
  EXPECT_NE(hash_value(accumulator(80)), hash_value(accumulator(88)));
}

TEST(Swizzle, GivesEachByteItsOwnPlace) {
  const Swizzle swizzle{24, 160};
  EXPECT_EQ(swizzle.bytes(), 2 * 24 * 128);
  std::set<int> places;
  for (int row = 0; row < swizzle.rows; ++row)
    for (int byte = 0; byte < swizzle.rowBytes; ++byte)
      places.insert(swizzle.offset(row, byte));
  EXPECT_EQ(std::ssize(places), 24 * 160);
  EXPECT_EQ(*places.begin(), 0);
  EXPECT_LT(*places.rbegin(), swizzle.bytes());
}

TEST(Swizzle, SpreadsAColumnChunkOverTheBanks) {
  const Swizzle swizzle{16, 256};
  for (int byte = 0; byte < swizzle.rowBytes; byte += Swizzle::chunkBytes) {
    std::set<int> banks;
    for (int row = 8; row < 16; ++row) {
      banks.insert(swizzle.offset(row, byte) % Swizzle::panelBytes);
      EXPECT_EQ(swizzle.offset(row, byte + 15), swizzle.offset(row, byte) + 15);
    }
    EXPECT_EQ(banks.size(), 8U);
  }
}

} // namespace
} // namespace lanewise::tile
