// A team of lanes moves one head of one new token: its key and value, or its query.
#include "templates/Append/Op.h"

#include "templates/Append/Placement.h"
#include "templates/Append/Rotary.h"
#include "templates/Kit/Ir/Lanes.h"
#include "templates/Kit/Ir/RowGrid.h"
#include "templates/Kit/Ir/Vectors.h"

#include <bit>

using namespace mlir;

namespace lanewise {
namespace {

/// One head of one new token.
struct Token : Placement {
  Val head;
  Val index; ///< Among its sequence's new tokens.

  /// False for a packed token that no sequence holds.
  Val exists() const { return (index >= 0) & (index < sequence.qLen); }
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
        placer(sequences, rotary.has_value()), grid(gridOf(op, target)),
        tasks(rowsOf(newKeys) + " + kv_lens_out.size[0]"),
        k(variant, "append", target, grid.threads(),
          grid.blocks(rotary ? "max(" + tasks + ", " + rowsOf(queries) + ")" : tasks)) {
    grid.describe(variant);
    ContentCheck::addKernel(variant, target, sequences.count(),
                            [&](ContentCheck &check, const Val &batch) {
                              const Placement row = placer.place(check, batch);
                              if (geometry.paged())
                                placer.requirePages(check, row, check.k.i32(0), 1);
                            });
  }

  void build() {
    k.when(k.intArgument(sequences.count()) > 0, [&] {
      appendKeys();
      if (rotary)
        rotateQueries();
    });
  }

private:
  /// After the teams that take a token come those that write a sequence's new length.
  void appendKeys() {
    const Val heads = k.intArgument(newKeys.heads()), rows = k.intArgument(rowsOf(newKeys));
    Var checked = k.i32(-1), checkedFits = k.flag(true);
    grid.forEachRow(k, tasks, [&](Val task, Val live) {
      const Val isToken = task < rows;
      const Val other = select(live, task - rows, 0);
      ContentCheck check(k);
      const Token token =
          locate(check, select(isToken, batchOf(task / heads), other), task / heads, task % heads);
      Val fits = check.passes();
      if (geometry.paged() && !k.target.synchronous) {
        k.when(live & (token.sequence.batch != checked), [&] {
          placer.requirePages(check, token, k.threadId() % grid.lanes, grid.lanes);
          checked = token.sequence.batch, checkedFits = check.passes();
        });
        fits = wholeTeam(k, checkedFits, grid.lanes);
      }
      k.when(isToken & token.exists() & fits & !token.idle, [&] { append(token); });
      k.when(live & !isToken & (k.threadId() % grid.lanes == 0), [&] {
        k.write(entryAddress(k, "kv_lens_out", other),
                select(fits, token.first + token.sequence.qLen, -1));
      });
    });
  }

  void rotateQueries() {
    const Val heads = k.intArgument(queries.heads());
    grid.forEachRow(k, rowsOf(queries), [&](Val row, Val live) {
      k.when(live, [&] {
        ContentCheck check(k);
        const Token token = locate(check, batchOf(row / heads), row / heads, row % heads);
        const Val atStart = token.idle | (k.intArgument("rotate_q_at_start.value") != 0);
        const Val position = token.first + select(atStart, 0, token.index);
        const RowTensor out = geometry.likeQueries("q_out", queries.cols);
        k.when(token.exists(), [&] {
          moveRow(queries, token, {addressIn(out, token), out.element, Val()},
                  select(check.passes(), position, -1));
        });
      });
    });
  }

  /// `number` counts the new tokens of all the sequences.
  Val batchOf(const Val &number) {
    return geometry.packed() ? lastStartingBy(number)
                             : number / k.intArgument("max(" + newKeys.tokens() + ", 1)");
  }

  Token locate(ContentCheck &check, const Val &batch, const Val &number, const Val &head) {
    const Placement row = placer.place(check, batch);
    const Val start = geometry.packed() ? row.sequence.qStart : batch * row.sequence.qLen;
    return {row, head, number - start};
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
    const Val position = token.first + token.index;
    auto store = [&](const RowTensor &source, const RowTensor &cache, const Val &angle) {
      const Access slot = sequences.row(k, cache, token.sequence, token.head, position);
      const Val scale = geometry.quantised() ? sequences.scaleOf(k, cache.name + "_scale",
                                                                 token.sequence.batch, token.head)
                                             : Val();
      k.when(slot.valid,
             [&] { moveRow(source, token, {slot.address, cache.element, scale}, angle); });
    };
    store(newKeys, keys, rotary ? position : Val());
    store(newValues, values, Val());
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
  Placer placer;
  RowGrid grid;
  Formula tasks;
  KernelBuilder k;
};

} // namespace

void lw::AppendOp::buildVariant(ModuleOp variant, DictionaryAttr, const Target &target) {
  Appender(variant, *this, target).build();
}

} // namespace lanewise
