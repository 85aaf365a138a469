#include "templates/StateUpdate/Cache.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <deque>

using namespace mlir;

namespace lanewise {

StateCache::StateCache(lw::StateUpdateOp op, const StatePromises &promises, const Request &request,
                       const Head &head, const Share &share)
    : k(share.k), op(op), element(op.getStateDtype()), promises(promises), request(request),
      head(head), share(share) {
  if (element.isF16()) {
    const Val address = k.wideArgument("rand_seed.address");
    seed = k.readIf(k.intArgument("rand_seed.given") != 0, address, address);
  }
}

Vals StateCache::rowOffsets(const std::string &tensor, ArrayRef<Val> place) const {
  const Val origin =
      offsetIn(k, tensor, llvm::to_vector(llvm::concat<const Val>(place, ArrayRef(head.index))));
  const Val pitch =
      promises.aligned && tensor == "state"
          ? k.i64(op.getDstate())
          : k.wideArgument(tensor + ".stride[" + std::to_string(place.size() + 1) + "]");
  Vals offsets;
  for (int64_t i = 0; i < share.rows; ++i)
    offsets.push_back(origin + share.firstRow.u64() * pitch + pitch * i);
  return offsets;
}

Val StateCache::scaleAddress(const std::string &tensor, ArrayRef<Val> place) const {
  Vals indices(place);
  indices.append({head.index, share.row(share.own())});
  return addressIn(k, tensor, indices);
}

Val StateCache::runAddress(const std::string &tensor, const Val &rowOffset,
                           const Share::Run &run) const {
  return k.wideArgument(tensor + ".address") +
         (rowOffset + run.column.u64()) * tile::bytesOf(element);
}

Val StateCache::fetchScale() const {
  if (!element.isInteger())
    return {};
  const Slot slot = request.source();
  Var scale = k.f32(0);
  k.when(slot.valid & share.live(share.own()),
         [&] { scale = k.fetch(scaleAddress("state_scale", {slot.index}), k.getF32Type()); });
  return scale;
}

Encoded StateCache::fetch() const {
  const Slot slot = request.source();
  const auto vector = VectorType::get({share.run}, element);
  const Val zeros = k.wrap(k.make<arith::ConstantOp>(k.getZeroAttr(vector)));
  std::vector<std::deque<Var>> rows(share.rows, std::deque<Var>(share.runs.size(), Var(zeros)));
  const Val scale = fetchScale();
  k.when(slot.valid, [&] {
    for (auto [i, offset] : llvm::enumerate(rowOffsets("state", {slot.index})))
      k.when(share.live(k.i32(static_cast<int64_t>(i))), [&] {
        for (auto [held, run] : llvm::zip_equal(rows[i], share.runs))
          held = k.fetch(runAddress("state", offset, run), vector);
      });
  });
  return {llvm::map_to_vector<4>(rows, [](auto &row) { return Vals(row.begin(), row.end()); }),
          scale};
}

void StateCache::writeTo(const std::string &tensor, const std::string &scales, ArrayRef<Val> place,
                         const Val &noise, const ShareRows &state) const {
  // Each row leaves as soon as it is ready, which frees its registers.
  auto storeRows = [&](function_ref<Vals(size_t)> vectorsOf) {
    for (auto [i, offset] : llvm::enumerate(rowOffsets(tensor, place)))
      for (auto [vector, run] : llvm::zip_equal(vectorsOf(i), share.runs))
        k.when(share.live(k.i32(static_cast<int64_t>(i))) & run.live,
               [&] { k.write(runAddress(tensor, offset, run), vector); });
  };
  auto randomly = [&] {
    const int rounds = static_cast<int>(op.getPhiloxRounds());
    const Vals counters = rowOffsets("state", {noise});
    storeRows([&](size_t i) { return encodeRandomly(share, state[i], seed, rounds, counters[i]); });
  };
  auto nearest = [&] {
    const Encoded encoded = encode(share, state, element);
    storeRows([&](size_t i) { return encoded.vectors[i]; });
    if (encoded.scale.exists())
      k.when(share.writesOwn(), [&] { k.write(scaleAddress(scales, place), encoded.scale); });
  };
  k.when(seed.exists() ? k.intArgument("rand_seed.given") != 0 : k.flag(false), randomly, nearest);
}

void StateCache::write(const Val &t, const ShareRows &state) const {
  const Slot slot = request.destination(t);
  k.when(slot.valid, [&] { writeTo("state", "state_scale", {slot.index}, slot.index, state); });
  if (promises.unbuffered)
    return;
  k.when(k.intArgument("intermediate_states_buffer.given") != 0, [&] {
    const Slot row = request.bufferRow();
    k.when(row.valid, [&] {
      writeTo("intermediate_states_buffer", "intermediate_state_scales", {row.index, t},
              request.source().index, state);
    });
  });
}

} // namespace lanewise
