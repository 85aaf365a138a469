// A scan's sizes, and where its sequences, their chunks and their intermediate results lie.
//
// docs/scan.md has the algebra. A state is held transposed, in slices of its value channels.
#pragma once

#include "templates/Kit/Addressing/Sequence.h"
#include "templates/Kit/Ir/Settings.h"
#include "templates/Scan/Op.h"

#include <functional>

namespace lanewise {

/// The tokens of a chunk, and the rows and columns of most tiles.
constexpr int chunkSize = 64;
/// Added to the sum of squares of a query or a key that is normalised.
constexpr double normEpsilon = 1e-6;

Val inverseNorm(const Val &squares);

/// Rows in global memory.
struct RowSource {
  mlir::Type element;
  int cols;
  std::function<Access(Val)> row;
  /// Has TMA bring a chunk's count of rows, which it may where `allValid` holds. It is optional.
  std::function<void(const Ring &, const Val &buffer)> tmaLoad = {};
  Val allValid = {};

  /// The buffer's other columns, and the rows that are not valid, become zeros.
  void gather(KernelBuilder &k, const Val &buffer) const;
  void store(KernelBuilder &k, const Val &tile) const { k.store(tile, element, cols, row); }
};

/// What a chunk has one float of for each token. The log decay since the chunk's start is
/// `High + Low`, in base 2. The first is a multiple of 2^-8, so that differences are exact.
enum class Column { High, Low, FromStart, ToEnd, Whole, QueryNorm, KeyNorm, Step, Count };

/// What kernels hand each other for each chunk of each value head.
enum class Part {
  Columns,
  Decays,         ///< By channel: the whole chunk's.
  Inverse,        ///< T
  Scores,         ///< P, where `keepsScores`
  Overlaps,       ///< By channel: A, without the steps.
  DecayedQueries, ///< By channel: these three are times the decay from the start, or to the end.
  KeysFromStart,
  KeysToEnd,
  DOut,     ///< Before the output mod.
  Updates,  ///< These four have a row for each value channel: U,
  DUpdates, ///< W,
  States,   ///< the state before the chunk,
  DStates,  ///< and the gradient of the state after it.
  DQueries, ///< These two are not yet summed over a group of heads, and hold the norms constant.
  DKeys,
  Count
};

/// A sequence.
struct ScanRow {
  Val index;
  Val batch, start, length; ///< Its place in the tensors.
  Val sound;                ///< Whether that lies in them.
  Val firstSlot;

  Val chunks() const { return ceilDiv(length, chunkSize); }
};

/// Either op.
class Scan {
public:
  template <typename Op>
  Scan(Op op, const Target &target)
      : target(target), dtype(op.getDtype()), gType(op.getGDtype()), betaType(op.getBetaDtype()),
        stateType(op.getStateDtype()), keyDim(static_cast<int>(op.getHeadDim())),
        valueDim(static_cast<int>(op.getVHeadDim())), decays(op.getDecay() != lw::Decay::None),
        byChannel(op.getDecay() == lw::Decay::Channel), delta(op.getDelta()),
        normalises(op.getQkL2norm()), vFirst(op.getStateVFirst()), takesZ(op.getTakesZ()),
        backward(llvm::isa<lw::Backward>(*op)), scale(op.getScale()), gate(op.getGate().front()),
        step(op.getStep().front()), output(op.getOutput().front()) {
    layOut();
  }

  ScanRow row(ContentCheck &check, const Val &index) const;
  ScanRow row(KernelBuilder &k, const Val &index) const;
  /// Runs `body` with the sequence of a slot and the number of its chunk there, if it has one.
  void inSlot(KernelBuilder &k, const Val &slot,
              llvm::function_ref<void(const ScanRow &, const Val &)> body) const;

  RowTensor tensor(const std::string &name, mlir::Type element, int cols) const {
    return {name, element, cols, 0, 2, 1};
  }
  Val keyHead(KernelBuilder &k, const Val &head) const { return head / k.intArgument(group); }
  /// Whether P is found for all chunks at once. Otherwise no kernel but one reads `q` and `k`.
  bool keepsScores() const { return byChannel || delta; }
  int keySlices() const { return keyDim / keyWidth; }
  int valueSlices() const { return valueDim / valueWidth; }
  int bytesOfRecord() const { return recordBytes; }
  Formula recordsBytes() const { return records + " * " + std::to_string(recordBytes); }

  const Target &target;
  mlir::Type dtype, gType, betaType, stateType;
  int keyDim, valueDim;
  bool decays, byChannel, delta, normalises, vFirst, takesZ, backward;
  Scale scale;
  mlir::Block &gate, &step, &output;

  mlir::Type operand; ///< What matmul takes.
  mlir::Type fine;    ///< The most precise type that it can, for numbers of a known range.
  int depth = 0;      ///< `keyDim`, padded.
  int keyWidth = 0, valueWidth = 0; ///< Of a slice. Each divides its whole.

  const Formula rows = "(cu_seqlens.given ? cu_seqlens.size[0] - 1 : v.size[0])";
  const Formula tokens = "v.size[1]", heads = "v.size[2]", group = "(v.size[2] / q.size[2])";
  /// Room for every chunk of every sequence.
  Formula slots, records;

private:
  friend struct Chunk;
  struct Matrix {
    int offset = 0, rows = 0, cols = 0;
    mlir::Type element;
  };

  void layOut();

  std::array<Matrix, static_cast<size_t>(Part::Count)> parts;
  int recordBytes = 0;
};

/// One chunk of one value head.
struct Chunk {
  Chunk(KernelBuilder &k, const Scan &scan, const ScanRow &row, const Val &index, const Val &head);

  Val has(const Val &token) const { return token < count; }
  /// Of a token's first element. Past the chunk's end, it is the last token's.
  Val address(const RowTensor &tensor, const Val &head, const Val &token) const;

  /// `cols` columns, from `firstCol` on, of a tensor with a row for each value head. TMA needs to
  /// know `allCols`.
  RowSource tokens(const std::string &name, mlir::Type element, const Val &firstCol, int cols,
                   int allCols = 0) const;
  /// The same for `q` or `k`.
  RowSource grouped(const std::string &name, const Val &firstCol, int cols) const;
  RowSource valueSlice(const std::string &name, const Val &slice) const {
    return tokens(name, scan.dtype, slice * scan.valueWidth, scan.valueWidth, scan.valueDim);
  }

  Val address(Part part, const Val &index, const Val &col) const;
  /// Of a part: so many rows and columns, from these on.
  RowSource block(Part part, const Val &firstRow, int rows, const Val &firstCol, int cols) const;
  RowSource whole(Part part) const;
  /// Of a part with a row for each value channel.
  RowSource channels(Part part, const Val &slice) const;

  bool isConstant(Column column) const {
    return !scan.normalises && (column == Column::QueryNorm || column == Column::KeyNorm);
  }
  /// A column as a tile of one row, or of one column.
  Val read(Column column, mlir::Type line) const;
  void write(Column column, const Val &perRow) const;

  KernelBuilder &k;
  const Scan &scan;
  ScanRow row;
  Val head;
  Val first, count;   ///< Of its tokens in the sequence.
  Val number, record; ///< Its record's place among all, and address.
};

/// A slice of the output's gradient: as it was given, or once it is back through the output mod.
inline RowSource dOutOf(const Chunk &chunk, const Val &slice, bool pulledBack) {
  const int width = chunk.scan.valueWidth;
  return pulledBack ? chunk.block(Part::DOut, chunk.k.i32(0), chunkSize, slice * width, width)
                    : chunk.valueSlice("d_out", slice);
}

} // namespace lanewise
