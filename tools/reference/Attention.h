// Attention as it is defined, one query row at a time: all the scores, then softmax, then V.
#pragma once

#include "tools/reference/ModEvaluator.h"
#include "tools/reference/Sequence.h"

namespace lanewise::reference {

struct RowResult {
  std::vector<double> out; ///< In float64.
  double lse = 0;
  double uncancelled = 0; ///< A bound on the sums that give `out`, had their terms one sign.
  /// Plain attention in the spec's dtype: float32 arithmetic, with the scores, the probabilities
  /// and the output rounded to the dtype. In FP8 it is the baseline of docs/fp8.md.
  std::vector<double> plainOut;
  /// How far float32 rounding of the scores and of their sum can move `lse`.
  double lseBound = 0;
  /// Of the scores and the sink, and how far such rounding can move any one score.
  double greatest = 0, scoreBound = 0;
  std::string strayLoad; ///< The first out-of-range aux index at a kept key, or "".
};

/// For one thread. The arguments must outlive it.
class RowAttention {
public:
  RowAttention(const Spec &spec, const Views &tensors, const Mod &mask, const Mod &score);

  /// The row's query is `q` times `qScale`.
  RowResult attend(const Row &row, const std::byte *q, const Sequence &sequence, float qScale = 1);

private:
  struct Key {
    size_t kv;
    double score;
    double worstScore; ///< The most that float32 arithmetic could make of `score`.
    float plainScore;
    float dropout = 1; ///< What its weight is multiplied by.
  };

  void scoreBlock(const Row &row, const Sequence &sequence, size_t first, size_t begin, size_t end);
  void noteStrayLoad(const ModEvaluator &mod, const Row &row, int64_t kv, size_t lane);
  void softmax(const Sequence &sequence, double sink);
  void plainSoftmax(const Sequence &sequence, float sink);
  void fp8Softmax(const Sequence &sequence, float sink);

  const Spec &spec;
  const Views &tensors;
  std::optional<ModEvaluator> mask, score;
  std::vector<float> query;
  std::vector<Key> kept;
  RowResult result;
};

} // namespace lanewise::reference
