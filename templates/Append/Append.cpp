// A team of lanes moves one head of one new token: its key and value, or its query.
#include "templates/Append/Append.h"

#include "templates/Append/Rotary.h"
#include "templates/Attention/Sequence.h"
#include "templates/Ir/RowGrid.h"
#include "templates/Ir/Vectors.h"

#include <bit>

using namespace mlir;

namespace lanewise {
namespace {

/// One head of one new token.
struct Token {
  Sequence sequence;
  Val head;
  Val index;    ///< Among its sequence's new tokens.
  Val position; ///< In its sequence. It may be outside the cache.
};

Formula rowsOf(const RowTensor &tensor) {
  return tensor.batches() + " * " + tensor.tokens() + " * " + tensor.heads();
}

RowGrid gridOf(lw::AppendOp op, const Target &target) {
  const unsigned runs = std::max(op.getHeadDim(), op.getVHeadDim()) / appendRun;
  return {target, std::min(target.lanes, static_cast<int>(std::bit_ceil(runs)))};
}

class Appender {
public:
  Appender(ModuleOp variant, lw::AppendOp op, const Target &target)
      : geometry(Geometry::of(op)), rotary(op.getRotary()),
        newKeys(geometry.likeQueries("k_new", static_cast<int>(op.getHeadDim()))),
        newValues(geometry.likeQueries("v_new", static_cast<int>(op.getVHeadDim()))),
        queries(geometry.likeQueries("q", newKeys.cols)),
        keys(geometry.likeCache("k", newKeys.cols)),
        values(geometry.likeCache("v", newValues.cols)), sequences(geometry, newKeys, keys),
        grid(gridOf(op, target)),
        k(variant, "append", target, grid.threads(),
          grid.blocks(rotary ? "max(" + rowsOf(newKeys) + ", " + rowsOf(queries) + ")"
                             : rowsOf(newKeys))) {
    grid.describe(variant);
  }

  void build() {
    forEachToken(newKeys, [&](const Token &token) {
      const Val capacity = k.intArgument(sequences.capacity());
      k.when((token.position >= 0) & (token.position < capacity), [&] { append(token); });
    });
    if (rotary)
      forEachToken(queries, [&](const Token &token) { rotateQuery(token); });
  }

private:
  /// Skips a packed token that no sequence holds.
  void forEachToken(const RowTensor &tensor, function_ref<void(const Token &)> body) {
    grid.forEachRow(k, rowsOf(tensor), [&](Val row, Val live) {
      const Val heads = k.intArgument(tensor.heads());
      k.when(live & (k.intArgument(sequences.count()) > 0), [&] {
        const Token token = locate(row / heads, row % heads);
        k.when((token.index >= 0) & (token.index < token.sequence.qLen), [&] { body(token); });
      });
    });
  }

  /// `number` counts the new tokens of all the sequences.
  Token locate(const Val &number, const Val &head) {
    const Val length = k.intArgument(newKeys.tokens());
    const Sequence sequence =
        sequences.at(k, geometry.packed() ? lastStartingBy(number) : number / length);
    const Val index = geometry.packed() ? number - sequence.qStart : number % length;
    // The sequence's own length is clamped to the cache, which would move the new tokens of one
    // that has outgrown it back over older ones.
    const Val total =
        k.read(k.wideArgument("kv_lens.address") + sequence.batch.u64() * 4, k.getI32Type());
    return {sequence, head, index, max(total, 0) - sequence.qLen + index};
  }

  /// The last sequence that starts at or before a packed token, by bisection.
  Val lastStartingBy(const Val &token) {
    Var first = k.i32(0);
    Var count = k.intArgument(sequences.count());
    k.loop([&] { return count > 1; },
           [&] {
             const Val middle = first + count / 2;
             first = select(sequences.at(k, middle).qStart <= token, middle, first);
             count = count - count / 2;
           });
    return first;
  }

  void append(const Token &token) {
    auto store = [&](const RowTensor &source, const RowTensor &cache, const Val &angle) {
      const Access slot = sequences.row(k, cache, token.sequence, token.head, token.position);
      k.when(slot.valid, [&] {
        const Val scale =
            geometry.quantised() ? cacheScale(k, cache.name + "_scale", token.head) : Val();
        moveRow(source, token, {slot.address, cache.element, scale}, angle);
      });
    };
    store(newKeys, keys, rotary ? token.position : Val());
    store(newValues, values, Val());
  }

  void rotateQuery(const Token &token) {
    const Val atStart = k.intArgument("rotate_q_at_start.value") != 0;
    const RowTensor out = geometry.likeQueries("q_out", queries.cols);
    moveRow(queries, token, {addressIn(out, token), out.element, Val()},
            token.position - select(atStart, token.index, 0));
  }

  Val addressIn(const RowTensor &tensor, const Token &token) {
    return tensor.address(k, token.sequence.batch, token.head, token.sequence.qStart + token.index);
  }

  struct Destination {
    Val address;
    Type element;
    Val scale; ///< Only for a quantised row.
  };

  /// Rotates the row at position `angle`, if that exists.
  void moveRow(const RowTensor &source, const Token &token, const Destination &to,
               const Val &angle) {
    auto runAt = [](const Val &row, Type element, const Val &column) {
      return row + (column * tile::bytesOf(element)).u64();
    };
    const Val from = addressIn(source, token);
    // Fetched, since a query may be its own destination.
    auto load = [&](Val column) {
      return fetchVectors(k, runAt(from, source.element, column), source.element, appendRun);
    };
    auto storeFloats = [&](Val column, Vals floats) {
      if (to.scale.exists())
        for (Val &x : floats)
          x = x / to.scale;
      writeFloats(k, runAt(to.address, to.element, column), to.element, floats);
    };
    auto storeVectors = [&](Val column, const Vals &vectors) {
      if (to.scale.exists())
        storeFloats(column, toFloats(vectors));
      else
        writeVectors(k, runAt(to.address, to.element, column), vectors);
    };
    const Val first = k.threadId() % grid.lanes * appendRun;
    k.forRange(first, source.cols, grid.lanes * appendRun, [&](Val column) {
      if (rotary && angle.exists())
        moveRotated(k, *rotary, geometry.dtype, angle, column, {load, storeVectors, storeFloats});
      else
        storeVectors(column, load(column));
    });
  }

  Geometry geometry;
  std::optional<lw::Rotary> rotary;
  RowTensor newKeys, newValues, queries, keys, values;
  Sequences sequences;
  RowGrid grid;
  KernelBuilder k;
};

} // namespace

void buildAppend(ModuleOp variant, lw::AppendOp op, const Target &target) {
  Appender(variant, op, target).build();
}

} // namespace lanewise
