#include "templates/Kit/Addressing/Sequence.h"

#include "templates/Kit/Ir/Ring.h"
#include "templates/Kit/Signature/Signature.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

#include <deque>

using namespace mlir;
using llvm::formatv;

namespace lanewise {

Val entryAddress(KernelBuilder &k, const std::string &tensor, const Val &index) {
  return k.wideArgument(tensor + ".address") + index.u64() * 4;
}

std::pair<Val, Val> spanOf(ContentCheck &check, const std::string &offsets, const Val &batch,
                           const Formula &tokens) {
  KernelBuilder &k = check.k;
  const Val address = entryAddress(k, offsets, batch);
  const Val total = k.intArgument(tokens);
  const Val first = k.read(address, k.getI32Type()), last = k.read(address + 4, k.getI32Type());
  const Val start = clamp(first, 0, total), end = clamp(last, start, total);
  check.require((start == first) & (end == last),
                "tensor '" + offsets +
                    "' must rise from 0 to at most the {} tokens, but row {} runs from {} to {}",
                {total, batch, first, last});
  return {start, end - start};
}

std::pair<Val, Val> spanOf(KernelBuilder &k, const std::string &offsets, const Val &batch,
                           const Formula &tokens) {
  ContentCheck unasked(k);
  return spanOf(unasked, offsets, batch, tokens);
}

Formula RowTensor::size(int axis) const {
  return axis == noAxis ? "1" : formatv("{0}.size[{1}]", name, axis).str();
}

Formula RowTensor::byteStride(int axis) const {
  return axis == noAxis
             ? "0"
             : formatv("{0}.stride[{1}] * {2}", name, axis, tile::bytesOf(element)).str();
}

RowTensor RowTensor::slice(const Val &first, int count) const {
  RowTensor part = *this;
  if (count < cols)
    part.firstCol = first, part.allCols = std::exchange(part.cols, count);
  return part;
}

Val RowTensor::address(KernelBuilder &k, const Val &batch, const Val &head,
                       const Val &token) const {
  Val address = k.wideArgument(name + ".address");
  if (firstCol.exists())
    address = address + (firstCol * tile::bytesOf(element)).u64();
  for (const auto &[axis, index] :
       {std::pair{headAxis, head}, {batchAxis, batch}, {tokenAxis, token}})
    address = address + index.u64() * k.wideArgument(byteStride(axis));
  return address;
}

void RowTensor::tmaLoad(KernelBuilder &k, const Ring &ring, const Val &buffer, const Val &batch,
                        const Val &head, const Val &token, int part, int parts) const {
  const int panel = tile::Swizzle::panelBytes / tile::bytesOf(element);
  const int rows = tile::shapeOf(buffer.type()).row / parts;
  const Val map = k.tensorMap(
      {.dtype = dtypeOf(element),
       .address = name + ".address",
       .sizes = {std::to_string(std::max(cols, allCols)), tokens(), heads(), batches()},
       .byteStrides = {byteStride(tokenAxis), byteStride(headAxis), byteStride(batchAxis)},
       .box = {std::to_string(panel), std::to_string(rows), "1", "1"}});
  ring.tmaLoad(map,
               {firstCol.exists() ? firstCol : k.i32(0), token, head,
                batchAxis == noAxis ? k.i32(0) : batch},
               buffer, k.i32(rows), part * rows);
}

RowTensor Geometry::likeQueries(std::string name, int cols) const {
  if (packed())
    return {std::move(name), dtype, cols, RowTensor::noAxis, 1, 0};
  const int headAxis = layout == lw::Layout::Bhsd ? 1 : 2;
  return {std::move(name), dtype, cols, 0, headAxis, 3 - headAxis};
}

RowTensor Geometry::likeCache(std::string name, int cols) const {
  if (paged())
    return {std::move(name), kvDtype, cols, 0, 2, 1};
  RowTensor tensor = likeQueries(std::move(name), cols);
  tensor.element = kvDtype;
  return tensor;
}

Formula Sequences::count() const {
  return geometry.packed() ? "(cu_seqlens_q.size[0] - 1)" : queries.batches();
}

Formula Sequences::queryTokens() const {
  return formatv("({0} * {1})", queries.batches(), (transposed ? keys : queries).tokens());
}

Formula Sequences::tileSlots(int rows) const {
  const Formula tokens = (transposed ? keys : queries).tokens();
  return geometry.packed() ? formatv("({0} / {1} + {2})", tokens, rows, count()).str()
                           : formatv("ceildiv({0}, {1})", tokens, rows).str();
}

Formula Sequences::capacity() const {
  if (!geometry.paged())
    return (transposed ? queries : keys).tokens();
  return formatv("min(block_table.size[1] * {0}, {1})", geometry.pageSize, lw::maxExtent);
}

Sequence Sequences::at(ContentCheck &check, const Val &batch) const {
  KernelBuilder &k = check.k;
  Sequence sequence{.batch = batch, .qStart = k.i32(0), .kvStart = k.i32(0)};
  if (geometry.packed())
    std::tie(sequence.qStart, sequence.qLen) =
        spanOf(check, "cu_seqlens_q", batch, queries.tokens());
  else
    sequence.qLen = k.intArgument(queries.tokens());

  if (geometry.packed() && !geometry.paged()) {
    std::tie(sequence.kvStart, sequence.kvLen) =
        spanOf(check, "cu_seqlens_kv", batch, keys.tokens());
  } else {
    const Val most = k.intArgument(transposed ? keys.tokens() : capacity());
    const Val given = geometry.paged() ? k.flag(true) : k.intArgument("kv_lens.given") != 0;
    sequence.kvLen = k.readIf(given, entryAddress(k, "kv_lens", batch), most);
    check.require(isBelow(sequence.kvLen, most + 1),
                  "tensor 'kv_lens' must give a row from 0 to the {} keys that it has room for, "
                  "but gives {} in row {}",
                  {most, sequence.kvLen, batch});
  }
  sequence.kvLen = select(check.passes(), sequence.kvLen, 0);
  if (transposed) {
    std::swap(sequence.qStart, sequence.kvStart);
    std::swap(sequence.qLen, sequence.kvLen);
  }
  return sequence;
}

Sequence Sequences::at(KernelBuilder &k, const Val &batch) const {
  ContentCheck check(k);
  return at(check, batch);
}

Val Sequences::tableEntry(KernelBuilder &k, const Sequence &sequence, const Val &column) const {
  const Val table = k.wideArgument("block_table.address") +
                    sequence.batch.u64() * k.wideArgument("block_table.stride[0] * 4");
  return table + column.u64() * 4;
}

Val Sequences::pageAt(KernelBuilder &k, const Sequence &sequence, const Val &column) const {
  return k.read(tableEntry(k, sequence, column), k.getI32Type());
}

Val Sequences::pageOf(KernelBuilder &k, const Sequence &sequence, const Val &kv) const {
  return pageAt(k, sequence, min(kv / geometry.pageSize, k.intArgument("block_table.size[1] - 1")));
}

void Sequences::requireColumns(ContentCheck &check, const Sequence &sequence, const Val &first,
                               const Val &last, int step, int count) const {
  const Val pages = check.k.intArgument(keys.batches());
  for (int i = 0; i < count; ++i) {
    const Val column = min(first + i * step, last);
    const Val page = pageAt(check.k, sequence, column);
    requirePage(check, "block_table", sequence.batch, column, page, pages);
  }
}

Val Sequences::requireRuns(ContentCheck &check, const Sequence &sequence, const Val &first,
                           const Val &end, const Val &member, int team) const {
  KernelBuilder &k = check.k;
  constexpr int width = 4, vectors = 8;
  const int run = team * width * vectors;
  const auto type = VectorType::get(width, k.getI32Type());
  const Val aligned = first + (((k.i32(0) - tableEntry(k, sequence, first).i32()) & 15) >> 2);
  Var next = first;
  k.when(aligned + run <= end, [&] {
    // A run is checked a turn after it is read, or the assembler would wait for each read.
    std::deque<Var> held;
    const auto read = [&](const Val &column, int i) {
      return k.read(tableEntry(k, sequence, column + member * width) + i * team * 16, type);
    };
    const auto requireHeld = [&] {
      for (const Val entries : held)
        for (int64_t at = 0; at < width; ++at) {
          const Val page = k.fold<vector::ExtractOp>(Value(entries), ArrayRef(at));
          check.require(isBelow(page, k.intArgument(keys.batches())),
                        "tensor 'block_table' names page {}", {page});
        }
    };
    for (int i = 0; i < vectors; ++i)
      held.emplace_back(read(aligned, i));
    requireColumns(check, sequence, first + member, aligned, team, (width - 2) / team + 1);
    k.forRange(aligned + run, end - (run - 1), run, [&](Val column) {
      requireHeld();
      for (int i = 0; i < vectors; ++i)
        held[i] = read(column, i);
    });
    requireHeld();
    next = end - (end - aligned) % run;
  });
  return next;
}

void Sequences::requirePages(ContentCheck &check, const Sequence &sequence, const Val &first,
                             const Val &end, const Val &member, int team) const {
  const int atOnce = team > 1 ? 16 : 1; // They share one trip to memory.
  const Val columns = select(first < end, ceilDiv(end, geometry.pageSize), 0);
  Val next = first / geometry.pageSize;
  if (team > 1)
    next = requireRuns(check, sequence, next, columns, member, team);
  check.k.forRange(next + member, columns, team * atOnce, [&](Val column) {
    requireColumns(check, sequence, column, columns - 1, team, atOnce);
  });
}

void Sequences::requireFewPages(ContentCheck &check, const Sequence &sequence, const Val &first,
                                const Val &end, const Val &member, int team, int keys) const {
  const int columns = llvm::divideCeilSigned(keys - 1, geometry.pageSize) + 1;
  requireColumns(check, sequence, first / geometry.pageSize + member, (end - 1) / geometry.pageSize,
                 team, llvm::divideCeilSigned(columns, team));
}

Access Sequences::row(KernelBuilder &k, const RowTensor &cache, const Sequence &sequence,
                      const Val &head, const Val &kv) const {
  if (!geometry.paged())
    return {cache.address(k, sequence.batch, head, sequence.kvStart + kv), k.flag(true)};
  const Val page = pageOf(k, sequence, kv);
  return {cache.address(k, page, head, kv % geometry.pageSize),
          isBelow(page, k.intArgument(cache.batches()))};
}

Val Sequences::scaleOf(KernelBuilder &k, const std::string &name, const Val &batch,
                       const Val &kvHead) const {
  const Formula step = formatv("{0}.size[0] > {1} ? {1} : 0", name, keys.heads());
  return cacheScale(k, name, batch * k.intArgument(step) + kvHead);
}

void requirePage(ContentCheck &check, const std::string &table, const Val &batch, const Val &column,
                 const Val &page, const Val &pages) {
  check.require(isBelow(page, pages),
                "tensor '" + table +
                    "' must name one of the cache's {} pages for each key in use, but entry "
                    "[{}, {}] is {}",
                {pages, batch, column, page});
}

Val cacheScale(KernelBuilder &k, const std::string &name, const Val &kvHead) {
  const Val offset = kvHead.u64() * k.wideArgument(name + ".stride[0] * 4");
  return k.read(k.wideArgument(name + ".address") + offset, k.getF32Type());
}

} // namespace lanewise
