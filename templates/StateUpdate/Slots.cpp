#include "templates/StateUpdate/Slots.h"

#include "llvm/Support/FormatVariadic.h"

#include <limits>

using namespace mlir;

namespace lanewise {
namespace {

/// Divides by a reciprocal that the launch works out. Below 2^31, the estimate is at most 1 short.
Val quotient(KernelBuilder &k, const Val &dividend, const Formula &divisor) {
  const Val reciprocal = k.wideArgument("4294967295 / (" + divisor + ")").i32();
  const Val estimate = ((dividend.u64() * reciprocal.u64()) >> 32).i32();
  const Val exact = k.intArgument(divisor);
  return estimate + (dividend - estimate * exact >= exact).i32();
}

} // namespace

Formula requestCount() { return "(cu_seqlens.given ? cu_seqlens.size[0] - 1 : x.size[0])"; }

Formula headCount() { return requestCount() + " * x.size[2]"; }

Head Head::at(KernelBuilder &k, const Val &number) {
  const Val request = quotient(k, number, "x.size[2]");
  const Val index = number - request * k.intArgument("x.size[2]");
  return {request, index, quotient(k, index, "x.size[2] / B.size[2]")};
}

Val offsetIn(KernelBuilder &k, const std::string &tensor, ArrayRef<Val> indices) {
  Val offset = k.i64(0);
  for (auto [axis, index] : llvm::enumerate(indices))
    if (index.exists())
      offset =
          offset + index.u64() * k.wideArgument(llvm::formatv("{0}.stride[{1}]", tensor, axis));
  return offset;
}

Val movedIn(KernelBuilder &k, const std::string &tensor, ArrayRef<Val> indices, Val address,
            Type strideType) {
  for (auto [axis, index] : llvm::enumerate(indices))
    if (index.exists()) {
      const Formula stride = llvm::formatv("{0}.stride[{1}] * {0}.bytes", tensor, axis);
      address = address + index.u64() * k.argument(stride, strideType).u64();
    }
  return address;
}

Val addressIn(KernelBuilder &k, const std::string &tensor, ArrayRef<Val> indices) {
  return movedIn(k, tensor, indices, k.wideArgument(tensor + ".address"), k.getI64Type());
}

Request::Request(KernelBuilder &k, lw::StateUpdateOp op, const StatePromises &promises,
                 const Val &row)
    : k(k), regular(promises.regular), unbuffered(promises.unbuffered),
      tokens(static_cast<int>(op.getTokens())), row(row), start(row), count(k.i32(tokens)) {
  Val column;
  ContentCheck check(k);
  if (!regular) {
    const Entry entry = read("num_accepted_tokens", {row});
    readSpan();
    accepted = valueOf(entry, k.i32(0));
    column = max(min(accepted, k.intArgument("state_batch_indices.size[1]")), 1) - 1;
    requireTokens(check);
  }
  tokensExist = check.passes();
  from = read("state_batch_indices", {row, column});
  to = read("dst_state_batch_indices", {row});
  buffered = read("intermediate_state_indices", {row});
}

Val Request::given(const std::string &tensor) const {
  return k.intArgument(tensor + ".given") != 0;
}

Request::Entry Request::read(const std::string &tensor, ArrayRef<Val> indices) const {
  // The branch holds nothing that uses what it reads, so it does not wait. For the same reason the
  // other side is no constant: that would draw the first use in.
  Var low = row;
  Var high = row;
  k.when(given(tensor), [&] {
    const Val address = addressIn(k, tensor, indices);
    low = k.read(address, k.getI32Type());
    high = k.read(address + k.wideArgument(tensor + ".bytes - 4"), k.getI32Type());
  });
  return {tensor, low, high};
}

Val Request::valueOf(const Entry &entry, const Val &otherwise) const {
  using Limits = std::numeric_limits<int32_t>;
  const Val fits =
      (k.intArgument(entry.tensor + ".bytes") != 8) | (entry.high == select(entry.low < 0, -1, 0));
  const Val value = select(fits, entry.low, select(entry.high < 0, Limits::min(), Limits::max()));
  return select(given(entry.tensor), value, otherwise);
}

void Request::readSpan() {
  const Entry own = read("cu_seqlens", {row});
  const Entry following = read("cu_seqlens", {row + 1});
  const Val total = k.intArgument("x.size[0]");
  first = valueOf(own, row);
  next = valueOf(following, row);
  start = clamp(first, 0, total);
  count = select(given("cu_seqlens"), clamp(next, start, total) - start, count);
}

void Request::requireTokens(ContentCheck &check) const {
  const Val total = k.intArgument("x.size[0]");
  check.require((first >= 0) & (first <= next) & (next <= total),
                "tensor 'cu_seqlens' must rise from 0 to at most the {} tokens, but row {} runs "
                "from {} to {}",
                {total, row, first, next});
  check.require(count <= tokens,
                "tensor 'cu_seqlens' must give a row at most 'tokens' = {} tokens, but gives row "
                "{} {}",
                {k.i32(tokens), row, count});
  const Val columns = k.intArgument("state_batch_indices.size[1]");
  check.require((accepted <= columns) | (count == 0),
                "tensor 'num_accepted_tokens' must not exceed the {} columns of "
                "'state_batch_indices', but entry {} is {}",
                {columns, row, accepted});
}

/// A row of the buffer that is negative or `pad_slot_id` is padding.
void Request::requireBufferRow(ContentCheck &check) const {
  if (unbuffered)
    return;
  const Slot origin = source();
  const Val index = valueOf(buffered, origin.index);
  const Val last = k.intArgument(
      "intermediate_states_buffer.given ? intermediate_states_buffer.size[0] - 1 : 2147483647");
  const Val used =
      origin.valid & (count > 0) & (index.u64() != k.wideArgument("pad_slot_id.value"));
  check.require((index <= last) | (!used),
                "tensor 'intermediate_states_buffer' has {} rows, but row {} of the batch needs "
                "row {}: its 'intermediate_state_indices', or else its slot",
                {last + 1, row, index});
}

void Request::requireSound(ContentCheck &check) const {
  if (!regular)
    requireTokens(check);
  requireBufferRow(check);
}

Val Request::isSound() const {
  if (k.target.synchronous)
    return k.flag(true);
  ContentCheck check(k);
  requireBufferRow(check);
  return tokensExist & check.passes();
}

std::pair<Val, Val> Request::place(const Val &t) const {
  // Packed tokens have a second axis of size 1, whose stride is 0.
  return {regular ? start : start + select(given("cu_seqlens"), t, 0), t};
}

Slot Request::inState(const Val &index) const {
  return {index, isBelow(index, k.intArgument("state.size[0]")) &
                     (index.u64() != k.wideArgument("pad_slot_id.value"))};
}

Slot Request::source() const {
  const Slot slot = inState(valueOf(from, row));
  return {slot.index, slot.valid & tokensExist};
}

Slot Request::destination(const Val &t) const {
  const Slot origin = source();
  const Slot last = inState(valueOf(to, origin.index));
  Var index = last.index;
  Var valid = last.valid & (t == count - 1);
  const char *perToken = "num_accepted_tokens.given && dst_state_batch_indices.given";
  k.when(regular ? k.flag(false) : (k.intArgument(perToken) != 0) & tokensExist, [&] {
    const Slot each = inState(valueOf(read("dst_state_batch_indices", {row, t}), row));
    index = each.index;
    valid = each.valid;
  });
  return {index,
          valid & origin.valid & isSound() & (k.intArgument("disable_state_update.value") == 0)};
}

Slot Request::bufferRow() const {
  const Slot origin = source();
  const Val index = valueOf(buffered, origin.index);
  return {index,
          origin.valid & isBelow(index, k.intArgument("intermediate_states_buffer.size[0]"))};
}

} // namespace lanewise
