// The rules that ops over batches of sequences share: the layout of tokens, and of K and V.
#pragma once

#include "templates/Kit/Signature/Rules.h"

#include <optional>

namespace lanewise::rules {

/// A batch of sequences of tokens, whose sizes are those of one tensor.
class Sequences {
public:
  /// Declares that tensor as rows of `width`, and `cu_seqlens_q` if the layout is packed.
  Sequences(Signature &signature, const Target &target, lw::Layout layout, TensorParam first,
            const Size &width);

  /// Declares another tensor of rows for the same tokens. The layout gives `param` its rank.
  Tensor addRows(TensorParam param, const Size &width) const;

  /// Declares an f32 for each head and token, laid out as `lse` is.
  void addLse(TensorParam param) const;

  [[nodiscard]] bool packed() const { return layout == lw::Layout::Packed; }
  [[nodiscard]] Size batch() const;
  [[nodiscard]] Size heads() const { return leader.sizeAs(headAxis, "head count"); }
  /// Of each sequence; packed, of all together.
  [[nodiscard]] Size length() const { return leader.sizeAs(lengthAxis, "length"); }

  Signature &signature;
  const Target &target;
  const lw::Layout layout;
  const int rank, headAxis, lengthAxis;
  const Tensor leader;
};

/// Declares `cu_seqlens_q`, and gives the batch size that it implies.
Size addQueryStarts(Signature &signature);

/// Declares the optional `sinks`, one for each head of `queries`.
void addSinks(const Sequences &queries);

/// Declares the scale of an e4m3 cache: one number, one for each of `heads`, or that for each row
/// of a `batch`.
void addScale(Signature &signature, const std::string &name, const Size &heads,
              const Formula &batch = "");

/// How an op holds K and V.
struct CacheFormat {
  /// `op` has the attributes of `lw.attention` that bear on K and V.
  template <typename Op> static CacheFormat of(Op op) {
    return {dtypeOf(op.getKvDtype().value_or(op.getDtype())), stated("head_dim", op.getHeadDim()),
            stated("v_head_dim", op.getVHeadDim()), op.getPageSize()};
  }

  DType dtype = DType::BF16;
  Size kWidth, vWidth;
  std::optional<int> pageSize;
  bool hasOwnScales = false; ///< Whether the op declares those of an e4m3 cache itself.
};

enum class Access { Read, Write };

struct KvCache {
  Tensor k, v;
  int headAxis = 0;
};

/// Declares `k` and `v` for `sequences`, and the tensors that locate, measure and scale them.
KvCache addKvCache(const Sequences &sequences, const CacheFormat &format, Access access);

} // namespace lanewise::rules
