#include "templates/SparseMla/Contents.h"

namespace lanewise {
namespace {

/// Requires the page of each key that query `q` sees in one source to be in the cache.
void requirePages(ContentCheck &check, const Reach &reach, const std::string &source,
                  const MlaSequence &sequence, const Val &q, const Visible &seen) {
  KernelBuilder &k = check.k;
  const std::string table = source + "_block_table";
  const Val pages = k.intArgument(source + "_kv.size[0]");
  const Val pageSize = k.intArgument(source + "_kv.size[1]");
  auto requireColumn = [&](const Val &column) {
    const Val entry = sequence.batch.u64() * k.wideArgument(table + ".stride[0]") + column.u64();
    const Val page = k.read(entryAddress(k, table, entry), k.getI32Type());
    requirePage(check, table, sequence.batch, column, page, pages);
  };
  const RowTensor lists = reach.likeQueries(source + "_sparse_indices", k.getI32Type(), 1);
  auto listed = [&] {
    const Val list = lists.address(k, sequence.batch, k.i32(0), sequence.qStart + q);
    k.forRange(k.i32(0), seen.count, 1, [&](Val place) {
      const Val key = k.read(list + place.u64() * 4, k.getI32Type());
      k.when((key >= seen.first) & (key < seen.end), [&] { requireColumn(key / pageSize); });
    });
  };
  auto inOrder = [&] {
    k.forRange(seen.first / pageSize, (seen.end - 1) / pageSize + 1, 1, requireColumn);
  };
  k.when(seen.count > 0,
         [&] { k.when(k.intArgument(lists.name + ".given") != 0, listed, inOrder); });
}

} // namespace

void addContentCheck(mlir::ModuleOp variant, const Reach &reach, const Target &target) {
  ContentCheck::addKernel(variant, target, reach.batches,
                          [&](ContentCheck &check, const Val &batch) {
                            const MlaSequence sequence = reach.at(check, batch);
                            check.k.forRange(check.k.i32(0), sequence.qLen, 1, [&](Val q) {
                              const PerSource<Visible> visible = reach.visible(check, sequence, q);
                              if (reach.layout == lw::CacheLayout::Paged)
                                for (auto [source, seen] : llvm::zip_equal(sourceNames, visible))
                                  requirePages(check, reach, source, sequence, q, seen);
                            });
                          });
}

} // namespace lanewise
