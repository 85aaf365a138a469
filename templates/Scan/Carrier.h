// Takes a slice of the state, or of its gradient, across one chunk.
#pragma once

#include "templates/Scan/Feed.h"
#include "templates/Scan/Kernels.h"
#include "templates/Scan/TileWriter.h"

#include <map>

namespace lanewise {

class Carrier : ScanTiles {
public:
  /// A `silent` one only moves the state on, and stores nothing.
  Carrier(KernelBuilder &k, const Scan &scan, int stages, Direction direction, bool silent);

  /// Past the last slice, the chunk's values, or their gradients, count as zeros.
  ScanFeed::Turn turnOf(const Chunk &of, const Val &slice) const;
  Val advance(const Val &state, const Chunk &of, const Val &slice, const Vals &held);
  /// What multiplied the state in the last `advance`, and broadcasts over it.
  Val lastDecay() const { return decay; }

  ScanFeed feed;

private:
  enum class Input { Queries, KeysIn, KeysOut, Values, Gates, DOut, Inverse, Scores, Decays };

  RowSource sourceOf(Input input, const Chunk &of, const Val &slice) const;
  Val buffer(Input input) const;
  /// For each column of a square tile, or with `down` for each row.
  Val column(Column which, bool down = false) const;
  /// A norm for each column, times a decay that the buffers do not yet have.
  Val factor(Column norm, Column decayOfHead) const;
  Val decayed(const Val &state);
  /// Computes P into `scratch`, unless it has come ready.
  Val shareScores();

  Val forward(const Val &state, const Val &slice);
  Val reverse(const Val &gradient, const Val &slice);
  void finishOutput(const Val &y, const Val &slice) const;

  Direction direction;
  bool silent, hasOutput, needsY, scalesY = false;
  std::map<Input, size_t> inputs;
  std::map<Column, size_t> columns;
  Val scratch;
  std::optional<TileWriter> squareWriter, stateWriter;

  // Of the chunk in hand.
  const Chunk *chunk = nullptr;
  Vals buffers;
  Val decay;
};

} // namespace lanewise
