// Loads and stores of matrices, and asynchronous copies.

#include "tests/simulator/Nvidia/Multiprocessor.h"

#include <algorithm>
#include <cstring>

namespace lanewise::simulator::nvidia {
namespace {

/// Lane 8m + r addresses row r of matrix m. Lane 4r + c gets columns 2c and 2c + 1 of row r.
Semantics loadMatrices(const Op &op) {
  return [transposed = op.integer("transposed") != 0](Warp &warp) {
    warp.requireConverged();
    for (size_t m = 0; m < warp.current->out.size(); ++m) {
      std::array<std::array<uint16_t, 8>, 8> matrix;
      for (size_t row = 0; row < 8; ++row)
        warp.block.shared.read(warp.in(0)[8 * m + row], matrix[row].data(), 16);
      auto at = [&](int row, int col) -> Bits {
        return transposed ? matrix[col][row] : matrix[row][col];
      };
      for (int lane = 0; lane < lanes; ++lane)
        warp.out(m)[lane] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
    }
    return Step::Next;
  };
}

Semantics storeMatrices(const Op &op) {
  return [transposed = op.integer("transposed") != 0](Warp &warp) {
    warp.requireConverged();
    for (size_t m = 0; m + 1 < warp.current->in.size(); ++m)
      for (size_t row = 0; row < 8; ++row) {
        std::array<uint16_t, 8> line;
        for (size_t col = 0; col < 8; ++col) {
          const auto [r, c] = transposed ? std::pair(col, row) : std::pair(row, col);
          line[col] = uint16_t(warp.in(1 + m)[4 * r + c / 2] >> c % 2 * 16);
        }
        warp.block.shared.write(warp.in(0)[8 * m + row], line.data(), 16);
      }
    return Step::Next;
  };
}

Semantics copyAsync(const Op &op) {
  const auto bytes = uint32_t(op.integer("bytes"));
  if (bytes != 4 && bytes != 8 && bytes != 16)
    fault("cp.async copies 4, 8 or 16 bytes, not ", bytes, " (line ", op.line, ")");
  return eachThread([=](Warp &warp, int lane) {
    Piece piece{uint32_t(warp.in(0)[lane]), bytes};
    const Bits read = warp.in(2)[lane];
    if (read != 0 && read != bytes)
      fault("reads ", read, " bytes for a copy of ", bytes);
    if (read > 0)
      warp.block.grid.memory.read(warp.in(1)[lane], piece.data.data(), read, bytes);
    warp.block.shared.beginCopy(piece.target, bytes);
    unitsOf(warp).copies[warp.thread(lane)].flying.push_back(piece);
  });
}

void waitForCopies(Warp &warp, int lane) {
  CopyQueue &queue = unitsOf(warp).copies[warp.thread(lane)];
  queue.landUpTo(queue.issued(), warp.block.shared);
}

/// What cuTensorMapEncodeTiled demands of a map with the 128-byte swizzle.
void checkMap(const BoundMap &map) {
  if (map.address % 16 != 0)
    fault("misaligned: a tensor map's address is not a multiple of 16");
  if (map.box[0] * map.byteStrides[0] != 128)
    fault("the model takes boxes whose rows are 128 bytes, not ", map.box[0] * map.byteStrides[0]);
  for (size_t axis = 0; axis < map.sizes.size(); ++axis) {
    const int64_t size = map.sizes[axis], stride = map.byteStrides[axis], box = map.box[axis];
    if (size < 1 || size > int64_t{1} << 32 || box < 1 || box > 256 ||
        (axis > 0 && size > 1 && (stride % 16 != 0 || stride < 0 || stride >= int64_t{1} << 40)))
      fault("axis ", axis, " of a tensor map has size ", size, ", byte stride ", stride,
            " and box ", box, ", which TMA does not take");
  }
}

/// Row `row` of the box at `corner`, with zeros outside the tensor.
std::array<std::byte, 128> readBoxRow(const GlobalMemory &memory, const BoundMap &map,
                                      const std::vector<int64_t> &corner, int64_t row) {
  std::array<std::byte, 128> data{};
  const std::optional<uint64_t> address = rowAddress(map, corner, row);
  if (!address)
    return data;
  const int64_t each = map.byteStrides[0], begin = std::max<int64_t>(corner[0], 0);
  if (const int64_t end = std::min(corner[0] + map.box[0], map.sizes[0]); begin < end)
    memory.read(*address + begin * each, &data[(begin - corner[0]) * each], (end - begin) * each,
                16);
  return data;
}

void tmaLoad(Warp &warp, int lane) {
  const BoundMap &map = warp.block.grid.maps.at(warp.in(2)[lane]);
  const std::vector<int64_t> corner = cornerOf(warp, lane, map, 3);
  const auto target = uint32_t(warp.in(0)[lane]);
  Mbarrier &barrier = unitsOf(warp).mbarrierAt(warp.in(1)[lane]);
  for (uint32_t row = 0; row < rowsOf(map); ++row) {
    const auto data = readBoxRow(warp.block.grid.memory, map, corner, row);
    for (uint32_t byte = 0; byte < 128; byte += 16) {
      Piece piece{swizzled(target + 128 * row + byte, 128), 16};
      std::memcpy(piece.data.data(), &data[byte], 16);
      warp.block.shared.beginCopy(piece.target, 16);
      barrier.boxes.push_back(piece);
    }
  }
}

} // namespace

std::vector<int64_t> cornerOf(const Warp &warp, int lane, const BoundMap &map, size_t first) {
  checkMap(map);
  std::vector<int64_t> corner;
  for (size_t i = first; i < warp.current->in.size(); ++i)
    corner.push_back(toSigned(warp.in(i)[lane], 32));
  if (corner.size() != map.sizes.size())
    fault("gives ", corner.size(), " coordinates to a map of ", map.sizes.size(), " axes");
  if (const Bits address = warp.in(0)[lane]; address % 128 != 0)
    fault("misaligned: a box starts at shared byte ", address - SharedMemory::base);
  return corner;
}

int64_t rowsOf(const BoundMap &map) {
  int64_t rows = 1;
  for (size_t axis = 1; axis < map.box.size(); ++axis)
    rows *= map.box[axis];
  return rows;
}

std::optional<uint64_t> rowAddress(const BoundMap &map, const std::vector<int64_t> &corner,
                                   int64_t row) {
  uint64_t address = map.address;
  for (size_t axis = 1; axis < corner.size(); row /= map.box[axis++]) {
    const int64_t at = corner[axis] + row % map.box[axis];
    if (at < 0 || at >= map.sizes[axis])
      return std::nullopt;
    address += at * map.byteStrides[axis];
  }
  return address;
}

void addMemoryOps(Decoders &d) {
  d["ptx.ldmatrix"] = loadMatrices;
  d["ptx.stmatrix"] = storeMatrices;
  d["ptx.cp_async"] = copyAsync;
  d["ptx.cp_async_wait"] = always(eachThread(waitForCopies));
  d["ptx.tma_load"] = always(eachThread(tmaLoad));
  d["ptx.fence_proxy"] = always([](Warp &warp) {
    warp.block.shared.fenceProxy();
    return Step::Next;
  });
}

} // namespace lanewise::simulator::nvidia
