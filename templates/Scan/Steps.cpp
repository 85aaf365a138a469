// The recurrence as it is defined. A block takes one slice of one head's state.
#include "templates/Scan/Kernels.h"
#include "templates/Scan/Mods.h"
#include "templates/Scan/States.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise {
namespace {

class TokenStep : ScanTiles {
public:
  /// `token` counts from the sequence's start.
  TokenStep(KernelBuilder &k, const Scan &scan, const ScanRow &row, const Val &head,
            const Val &slice, const Val &token)
      : ScanTiles(k, scan), row(row), head(head), slice(slice), token(token) {}

  /// Stores the token's output, and gives the state after it.
  Val advance(Val state) const {
    const Type keys = k.perCol(state.type()), values = k.perRow(state.type());
    const Val key = unit("k", keys), value = readValues("v", values);
    if (scan.decays)
      state = times(state, decay(scan.byChannel ? keys : values));
    Val update = value;
    if (scan.delta)
      update =
          map({value, rowDots(state, key)}, [](Val, Val, const Vals &x) { return x[0] - x[1]; });
    update = times(update,
                   mod(scan.step, tile::Along::Rows, [&](Val, Val) {
                     return ScanMod::Place{token,
                                           k.i32(0),
                                           k.flag(true),
                                           {rawStep(k, scan, row.batch, head, row.start + token)}};
                   }).apply(values));
    state =
        map({state, update, key}, [](Val, Val, const Vals &x) { return fma(x[1], x[2], x[0]); });

    const Val y = map({rowDots(state, unit("q", keys))},
                      [&](Val, Val, const Vals &x) { return x[0] * scan.scale.value(k); });
    const Val out = mod(scan.output, tile::Along::Rows, [&](Val at, Val) {
                      return ScanMod::Place{token, channelOf(at), k.flag(true)};
                    }).apply(values, {y, scan.takesZ ? readValues("z", values) : Val(), value});
    k.store(out, scan.dtype, 1, [&](Val at) {
      return Access{addressOf("out", head, channelOf(at)), at < scan.valueWidth};
    });
    return state;
  }

private:
  ScanMod mod(Block &block, tile::Along along, ScanMod::Where where) const {
    return {k, block, row.index, head, along, std::move(where)};
  }

  Val channelOf(const Val &at) const {
    return slice * scan.valueWidth + min(at, scan.valueWidth - 1);
  }
  Val keyChannelOf(const Val &col) const {
    return scan.keyDim < scan.depth ? min(col, scan.keyDim - 1) : col;
  }

  Val addressOf(const char *tensor, const Val &ofHead, const Val &channel) const {
    return scan.tensor(tensor, scan.dtype, 1).address(k, row.batch, ofHead, row.start + token) +
           channel.i64() * tile::bytesOf(scan.dtype);
  }

  Val readValues(const char *tensor, Type line) const {
    return k.map(line, {}, [&](Val at, Val, const Vals &) {
      return Vals{k.read(addressOf(tensor, head, channelOf(at)), scan.dtype).f32()};
    })[0];
  }

  /// A GPU thread has adjacent channels, which then share a load and a register.
  Val readKeyChannel(const char *tensor, const Val &channel) const {
    const Val keyHead = scan.keyHead(k, head);
    if (k.target.lanes == 1 || scan.dtype.isF32())
      return k.read(addressOf(tensor, keyHead, channel), scan.dtype).f32();
    const Val pair = k.read(addressOf(tensor, keyHead, channel & -2), k.getI32Type());
    return (pair >> (channel & 1) * 16).to(k.getI16Type()).as(scan.dtype).f32();
  }

  /// The query or the key, normalised if the scan does that.
  Val unit(const char *tensor, Type line) const {
    const Val raw = k.map(line, {}, [&](Val, Val col, const Vals &) {
      const Val channel = keyChannelOf(col);
      return Vals{select(channel == col, readKeyChannel(tensor, channel), 0.0)};
    })[0];
    if (!scan.normalises)
      return raw;
    return times(raw, k.map({rowDots(raw, raw)}, [](const Vals &x) { return inverseNorm(x[0]); }));
  }

  Val decay(Type line) const {
    const ScanMod gate = mod(scan.gate, tile::Along::Cols, [&](Val, Val col) {
      const Val channel = scan.byChannel ? keyChannelOf(col) : k.i32(0);
      return ScanMod::Place{token,
                            channel,
                            k.flag(true),
                            {rawGate(k, scan, row.batch, head, row.start + token, channel)}};
    });
    return gate.apply(line, {}, [](Val log) { return exp(log); });
  }

  const ScanRow &row;
  Val head, slice, token;
};

} // namespace

void buildScanSteps(ModuleOp variant, const Scan &scan) {
  KernelBuilder k(variant, "scan_steps", scan.target, chunkThreads(scan.target),
                  llvm::formatv("{0} * {1} * {2}", scan.rows, scan.heads, scan.valueSlices()));
  if (scan.depth <= 2 * chunkSize)
    k.setResidents(scan.normalises ? 3 : 4);
  const Val slice = k.blockId() % scan.valueSlices(), pair = k.blockId() / scan.valueSlices();
  const Val heads = k.intArgument(scan.heads), head = pair % heads;
  ContentCheck check(k);
  const ScanRow row = scan.row(check, pair / heads);
  const StateSlots slots(check, scan, row);
  const StateSlice held(k, scan, head, slice, /*forMatmul=*/false);
  Var state = held.load("initial_state", slots.source, slots.sound);
  // A row of no tokens still has one turn, to hand its state on.
  k.forRange(
      k.i32(0), select(slots.speculative, row.length, max(row.length, 1)), 1, [&](Val token) {
        k.when(token < row.length,
               [&] { state = TokenStep(k, scan, row, head, slice, token).advance(state); });
        held.store(state, "final_state", slots.destination(select(slots.speculative, token, 0)),
                   slots.sound & (slots.speculative | (token + 1 >= row.length)));
      });
}

} // namespace lanewise
