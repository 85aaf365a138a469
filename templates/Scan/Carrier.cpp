#include "templates/Scan/Carrier.h"

#include "templates/Scan/Mods.h"

using namespace mlir;

namespace lanewise {

Carrier::Carrier(KernelBuilder &k, const Scan &scan, int stages, Direction direction, bool silent)
    : ScanTiles(k, scan), feed(k, stages), direction(direction), silent(silent),
      hasOutput(direction == Direction::Forward && !silent), needsY(hasOutput) {
  const bool reversed = direction == Direction::Reverse;
  if (scan.backward) {
    const OutputSlopes slopes(scan);
    needsY &= slopes.needY;
    hasOutput &= slopes.anything;
    scalesY = slopes.scalesY;
  }
  const bool scores = reversed || needsY;
  const auto add = [&](Input input, bool wanted, int cols) {
    if (wanted)
      inputs[input] = feed.add(chunkSize, cols, scan.operand);
  };
  add(Input::Queries, scores, scan.depth);
  add(Input::KeysIn, scan.byChannel && scan.delta, scan.depth);
  add(Input::KeysOut, true, scan.depth);
  add(Input::Values, !reversed, chunkSize);
  add(Input::Gates, hasOutput && scan.takesZ, chunkSize);
  add(Input::DOut, reversed || (hasOutput && scan.backward), chunkSize);
  add(Input::Inverse, scan.delta, chunkSize);
  add(Input::Scores, scores && scan.keepsScores(), chunkSize);
  if (scores ? !scan.keepsScores() : hasOutput && !TileWriter::isCheap(k.target))
    scratch = newBuffer(scan.operand);
  if (!silent)
    squareWriter.emplace(k, scan, chunkSize);
  if (!silent && scan.backward)
    stateWriter.emplace(k, scan, scan.depth);
  if (k.target.lanes == 1) // It has no wait to hide, and reads the rest where they lie.
    return;
  if (scan.byChannel)
    inputs[Input::Decays] = feed.add(1, scan.depth, k.getF32Type());
  const auto addColumn = [&](Column which, bool wanted) {
    if (wanted)
      columns[which] = feed.add(1, chunkSize, k.getF32Type());
  };
  for (const Column which : {Column::High, Column::Low})
    addColumn(which, scores && !scan.keepsScores());
  for (const Column which : {Column::FromStart, Column::ToEnd, Column::Whole})
    addColumn(which, !scan.byChannel);
  addColumn(Column::KeyNorm, scan.normalises);
  addColumn(Column::QueryNorm, scores && scan.normalises);
  addColumn(Column::Step, scan.delta || !reversed);
}

RowSource Carrier::sourceOf(Input input, const Chunk &of, const Val &slice) const {
  const Val zero = k.i32(0);
  switch (input) {
  case Input::Queries:
    return scan.byChannel ? of.whole(Part::DecayedQueries) : of.grouped("q", zero, scan.keyDim);
  case Input::KeysIn:
    return of.whole(Part::KeysFromStart);
  case Input::KeysOut:
    return scan.byChannel ? of.whole(Part::KeysToEnd) : of.grouped("k", zero, scan.keyDim);
  case Input::Values:
    return of.valueSlice("v", slice);
  case Input::Gates:
    return of.valueSlice("z", slice);
  case Input::DOut:
    return dOutOf(of, slice, direction == Direction::Reverse && scalesY);
  case Input::Inverse:
    return of.whole(Part::Inverse);
  case Input::Scores:
    return of.whole(Part::Scores);
  default:
    return of.whole(Part::Decays);
  }
}

ScanFeed::Turn Carrier::turnOf(const Chunk &of, const Val &slice) const {
  ScanFeed::Turn turn(inputs.size() + columns.size());
  for (const auto &[input, index] : inputs) {
    turn[index] = sourceOf(input, of, slice);
    if (silent && (input == Input::Values || input == Input::DOut)) {
      const Val real = slice < scan.valueSlices();
      turn[index]->allValid = turn[index]->allValid & real;
      turn[index]->row = [row = turn[index]->row, real](Val at) {
        const Access access = row(at);
        return Access{access.address, access.valid & real};
      };
    }
  }
  for (const auto &[which, index] : columns)
    turn[index] = of.block(Part::Columns, k.i32(static_cast<int>(which)), 1, k.i32(0), chunkSize);
  return turn;
}

Val Carrier::buffer(Input input) const {
  return buffers[inputs.at(input == Input::KeysIn && !scan.byChannel ? Input::KeysOut : input)];
}

Val Carrier::column(Column which, bool down) const {
  const Type line = down ? k.perRow(square) : k.perCol(square);
  if (k.target.lanes == 1 || chunk->isConstant(which))
    return chunk->read(which, line);
  const Val &held = buffers[columns.at(which)];
  return down ? k.loadTransposed(held, line) : k.load(held, line);
}

Val Carrier::factor(Column norm, Column decayOfHead) const {
  return scan.byChannel ? column(norm) : times(column(norm), column(decayOfHead));
}

Val Carrier::decayed(const Val &state) {
  if (!scan.byChannel) {
    decay = column(Column::Whole, /*down=*/true);
  } else if (k.target.lanes > 1) {
    decay = k.load(buffer(Input::Decays), k.perCol(state.type()));
  } else {
    decay = k.map(k.perCol(state.type()), {}, [&](Val, Val col, const Vals &) {
      const Val address = chunk->address(Part::Decays, k.i32(0), min(col, scan.keyDim - 1));
      return Vals{k.read(address, k.getF32Type())};
    })[0];
  }
  return scan.decays ? times(state, decay) : state;
}

Val Carrier::shareScores() {
  if (scan.keepsScores())
    return buffer(Input::Scores);
  const Val started = k.matmul(buffer(Input::Queries), transposed(buffer(Input::KeysOut)));
  const Val weights = map({decayBetween({column(Column::High, true), column(Column::Low, true),
                                         column(Column::High), column(Column::Low)}),
                           column(Column::QueryNorm, true), column(Column::KeyNorm)},
                          [](Val, Val, const Vals &x) { return x[0] * x[1] * x[2]; });
  share(times(k.wait(started), weights), scratch);
  return scratch;
}

Val Carrier::advance(const Val &state, const Chunk &of, const Val &slice, const Vals &held) {
  chunk = &of, buffers = held;
  if (inputs.contains(Input::Scores)) // The output is not stored until they have been used.
    scratch = buffer(Input::Scores);
  if (stateWriter)
    stateWriter->store(
        state, of.channels(direction == Direction::Forward ? Part::States : Part::DStates, slice));
  return direction == Direction::Forward ? forward(state, slice) : reverse(state, slice);
}

Val Carrier::forward(const Val &state, const Val &slice) {
  const Val scores = needsY ? shareScores() : Val();
  const Val rounded = narrow(state);
  Val known, y;
  if (scan.delta)
    known = k.matmul(rounded, transposed(buffer(Input::KeysIn)));
  if (needsY)
    y = k.matmul(rounded, transposed(buffer(Input::Queries)));

  Val updates = k.loadTransposed(buffer(Input::Values), square);
  if (scan.delta) {
    const Val errors =
        narrow(map({k.wait(known, needsY), updates, factor(Column::KeyNorm, Column::FromStart),
                    column(Column::Step)},
                   [](Val, Val, const Vals &x) { return (x[1] - x[0] * x[2]) * x[3]; }));
    updates = k.matmul(errors, transposed(buffer(Input::Inverse)));
  } else {
    updates = times(updates, column(Column::Step));
  }
  // This fills the wait for a matmul that runs on its own.
  const Val kept = k.target.asyncMatmul ? decayed(state) : Val();
  if (needsY)
    y = times(k.wait(y, scan.delta), factor(Column::QueryNorm, Column::FromStart));
  if (scan.delta)
    updates = k.wait(updates);
  if (scan.backward && !silent)
    squareWriter->store(updates, chunk->channels(Part::Updates, slice));

  // Where matmuls run in turn, these would hold registers through that of `y`, and spill.
  const auto toEnd = [&] { return narrow(times(updates, factor(Column::KeyNorm, Column::ToEnd))); };
  Val added = kept.exists() ? toEnd() : Val();
  if (needsY)
    y = k.matmul(narrow(updates), transposed(scores), y);
  if (!kept.exists()) {
    added = toEnd();
    if (hasOutput)
      finishOutput(y, slice);
    return k.matmul(added, buffer(Input::KeysOut), decayed(state));
  }
  const Val next = k.matmul(added, buffer(Input::KeysOut), kept);
  if (hasOutput)
    finishOutput(needsY ? k.wait(y, 1) : y, slice);
  return k.wait(next);
}

void Carrier::finishOutput(const Val &y, const Val &slice) const {
  const ScanMod mod(
      k, scan.output, chunk->row.index, chunk->head, tile::Along::Rows, [&](Val at, Val token) {
        const bool padded = scan.valueWidth < chunkSize;
        const Val channel = padded ? min(at, scan.valueWidth - 1) : at;
        const Val within = scan.backward ? chunk->has(token) : k.flag(true);
        return ScanMod::Place{chunk->first + min(token, chunk->count - 1),
                              slice * scan.valueWidth + channel, within & (channel == at)};
      });
  const auto loaded = [&](Input input, bool wanted) {
    return wanted ? k.loadTransposed(buffer(input), square) : Val();
  };
  const Vals floats = {y, loaded(Input::Gates, scan.takesZ),
                       loaded(Input::Values, !scan.output.getArgument(lw::ScanV).use_empty())};
  if (!scan.backward)
    return squareWriter->storeTransposed(mod.apply(square, floats), scratch,
                                         chunk->valueSlice("out", slice));
  const Vals gradients = mod.pullBack(loaded(Input::DOut, true), floats);
  if (scalesY)
    squareWriter->storeTransposed(gradients[0], scratch, dOutOf(*chunk, slice, true));
  if (scan.takesZ)
    squareWriter->storeTransposed(gradients[1], scratch, chunk->valueSlice("d_z", slice));
  if (OutputSlopes(scan).passesV)
    squareWriter->storeTransposed(gradients[2], scratch, chunk->valueSlice("d_v", slice));
}

Val Carrier::reverse(const Val &gradient, const Val &slice) {
  const Val scores = shareScores();
  Val dUpdates = times(product(narrow(gradient), transposed(buffer(Input::KeysOut))),
                       factor(Column::KeyNorm, Column::ToEnd));
  dUpdates = k.matmul(transposed(buffer(Input::DOut)), scores, dUpdates);
  const Val dOut = narrow(times(k.loadTransposed(buffer(Input::DOut), square),
                                factor(Column::QueryNorm, Column::FromStart)));
  Val next = k.matmul(dOut, buffer(Input::Queries), decayed(gradient));
  dUpdates = k.wait(dUpdates, 1);
  if (scan.delta)
    dUpdates = product(narrow(dUpdates), buffer(Input::Inverse));
  next = k.wait(next);
  if (scan.delta) {
    const Val dKnown =
        map({dUpdates, factor(Column::KeyNorm, Column::FromStart), column(Column::Step)},
            [](Val, Val, const Vals &x) { return x[0] * -(x[1] * x[2]); });
    next = k.matmul(narrow(dKnown), buffer(Input::KeysIn), next);
  }
  if (!silent)
    squareWriter->store(dUpdates, chunk->channels(Part::DUpdates, slice));
  return scan.delta ? k.wait(next) : next;
}

} // namespace lanewise
