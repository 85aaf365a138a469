#include "templates/Scan/Feed.h"

namespace lanewise {

size_t ScanFeed::add(int rows, int cols, mlir::Type element) {
  buffers.push_back(k.alloc(stages, rows, cols, element));
  return buffers.size() - 1;
}

void ScanFeed::run(int residents, int loaderRegisters, Emitter::Body load, Emitter::Body work) {
  if (!k.target.roles)
    return work();
  const int workers = chunkThreads(k.target);
  ring.emplace(k, k.getType<tile::PipelineType>(stages, loaders, workers, 0, /*gathers=*/true));
  const int moves = residents > 1 && k.target.movesRegisters;
  if (moves)
    k.setResidents(residents);
  k.roles(
      {{workers, (256 - loaderRegisters) * moves, work}, {loaders, loaderRegisters * moves, load}});
}

Vals ScanFeed::current() const {
  return llvm::map_to_vector<4>(
      buffers, [&](const Val &first) { return ring ? ring->stageOf(first) : first; });
}

void ScanFeed::fill(const Turn &turn, const Vals &into) const {
  for (const auto &[source, buffer] : llvm::zip_first(turn, into)) {
    if (!source)
      continue;
    // TMA fills whole panels, and would bring the next sequence's tokens after a chunk's last.
    const bool suitsTma = k.target.tma && source->tmaLoad && source->cols % chunkSize == 0 &&
                          tile::shapeOf(buffer.type()) == tile::Coord{chunkSize, source->cols};
    k.when(
        suitsTma ? source->allValid : k.flag(false), [&] { source->tmaLoad(*ring, buffer); },
        [&] { source->gather(k, buffer); });
  }
}

void ScanFeed::send(const Turn &turn) {
  ring->acquire();
  fill(turn, current());
  ring->commit();
  ring->advance();
}

void ScanFeed::use(const Turn &turn, llvm::function_ref<void(const Vals &)> body) {
  if (!ring) {
    k.sync();
    fill(turn, buffers);
    return body(buffers);
  }
  // Both matmuls and the threads themselves read the buffers.
  for (const bool forMatmul : {false, true})
    ring->take(forMatmul);
  body(current());
  ring->release();
  ring->advance();
}

} // namespace lanewise
