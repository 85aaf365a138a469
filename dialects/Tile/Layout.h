// A layout says which element of a tile each (thread, value) pair holds.
//
// Both indices are read as mixed-radix numbers, least significant digit first. Each digit is a
// Mode: it has `size` values, and each step of it moves `stride` along rows or columns. With
//
//     threads = [4: col 2, 8: row 1]     values = [2: col 1, 2: row 8]
//
// thread 6 has digits (2, 1) and value 3 has digits (1, 1), so that pair holds row 1 + 8 = 9 and
// column 4 + 1 = 5: this is the 16x8 accumulator of one warp. A stride of 0 on a thread's digit
// means that those threads hold copies. Sizes need not be powers of two.
//
// A Swizzle places a matrix in shared memory. Neither describes a ragged shape.
#pragma once

#include "llvm/ADT/Hashing.h"

#include <cstdint>
#include <vector>

namespace lanewise::tile {

enum class Axis { Row, Col };

struct Mode {
  int size;
  Axis axis;
  int stride;

  bool operator==(const Mode &) const = default;
};

struct Coord {
  int row = 0;
  int col = 0;

  bool operator==(const Coord &) const = default;
  Coord operator+(Coord other) const { return {row + other.row, col + other.col}; }
  Coord transposed() const { return {col, row}; }
};

/// A Mode, or the part of one that lies within a warp or across warps, seen along its axis.
struct Digit {
  enum class Of { Values, Lanes, Warps } of;
  int size;
  int stride;
  int weight; ///< What each step adds to the index of the value or the thread.
};

struct Layout {
  std::vector<Mode> threads;
  std::vector<Mode> values;

  bool operator==(const Layout &) const = default;

  int threadCount() const;
  int valueCount() const;
  /// An element's place is the sum of these two.
  Coord ofThread(int thread) const;
  Coord ofValue(int value) const;
  /// The rows and columns covered.
  Coord shape() const;
  /// The value that lies at `offset` from a thread's first, or -1.
  int valueAt(Coord offset) const;
  /// The rows, or the columns, in which a thread has values.
  int valuesAlong(Axis axis) const;
  /// A thread's values come in runs of so many that are adjacent along `axis`.
  int runAlong(Axis axis) const;
  /// The digits that move along `axis`, by rising stride.
  std::vector<Digit> digitsAlong(Axis axis, int lanes) const;

  /// Whether it reaches each element of `whole`, and by only one value of a thread.
  bool covers(Coord whole) const;
  /// Whether every warp of `lanes` threads holds the same pattern.
  bool repeatsByWarp(int lanes) const;

  /// One column, of which all the threads that share a row hold a copy.
  Layout perRow() const;
  /// One column for each thread that shares a row.
  Layout perThread() const;
  Layout transposed() const;
  /// `count` times the threads, with each set `stride` columns past the last.
  Layout beside(int count, int stride) const;
};

llvm::hash_code hash_value(const Layout &layout); // NOLINT(readability-identifier-naming)

/// A matrix cut into panels 128 bytes wide. In each, a row's 16-byte chunks are permuted by XOR
/// with the row's low three bits, so eight rows of one column chunk fall in different banks.
struct Swizzle {
  static constexpr int panelBytes = 128;
  static constexpr int chunkBytes = 16;
  static constexpr int period = 8;

  int rows;
  int rowBytes;

  int panels() const { return (rowBytes + panelBytes - 1) / panelBytes; }
  int panelStride() const { return rows * panelBytes; }
  int bytes() const { return panels() * panelStride(); }

  /// Works on plain integers and on values in IR alike.
  template <typename Int> Int offset(Int row, Int byte) const {
    return (byte >> 7) * panelStride() + row * panelBytes +
           ((byte & (panelBytes - 1)) ^ ((row & (period - 1)) * chunkBytes));
  }
};

} // namespace lanewise::tile
