// What the analyses find in a spec, as plain data. Nothing here needs LLVM's headers.
#pragma once

#include "compiler/Frontend/Spec.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lanewise {

struct LoadReport {
  std::string tensor;
  std::string kind;                ///< "gather", "lane_uniform" or "contiguous".
  std::optional<int> width;        ///< Of a contiguous load.
  std::optional<int> alignedWidth; ///< Of a gather that is contiguous when its rows are aligned.
  std::vector<std::string> varies; ///< In order, among b, h, q, kv; or b, t, h, d.
  std::string reason;
  int line = 0, column = 0; ///< In the mod's text, from 1.
};

struct ModReport {
  std::string_view key;          ///< The mod's, in the spec.
  int width = 0;                 ///< An absent mod has no loads, and so its policy's maximum.
  std::vector<LoadReport> loads; ///< In source order.
};

/// One for each mod that the op can have. Throws Error.
std::vector<ModReport> explainLanes(const Spec &spec);

struct TileGrid {
  int64_t qLen = 0, kvLen = 0;
  int64_t tileRows = 0, tileColumns = 0;
};

enum class TileClass { Empty, Partial, Full };

/// The class of each tile, by tile of queries and then by tile of keys, with b = h = 0 and scalars
/// at their defaults. A tile whose class depends on a tensor's values is partial. An op that cannot
/// have a mask has no tiles. Throws Error.
std::vector<std::vector<TileClass>> classifyTiles(const Spec &spec, const TileGrid &grid);

} // namespace lanewise
