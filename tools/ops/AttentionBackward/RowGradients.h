// The backward pass as it is defined, one query row at a time, from the given `out` and `lse`.
#pragma once

#include "tools/ops/AttentionBackward/Sum.h"
#include "tools/reference/ModEvaluator.h"

namespace lanewise::reference {

using Sums = std::vector<Sum>;
/// For each learnt tensor, its gradient's elements in row-major order.
using LearntSums = std::map<std::string, Sums>;

struct Operand {
  Operand() = default;
  Operand(DType dtype, const std::byte *first, size_t count);

  std::vector<float> elements;
  double norm = 0;
};

/// A key and its value. Their gradients are empty where they are not wanted.
struct KeyGradients {
  Operand k, v;
  Sums dK, dV;
};

/// The sum of d_out * out, less d_lse.
Term deltaOf(const Call &call, const Row &row);

/// For one thread. The arguments must outlive it.
class RowGradients {
public:
  /// Adds to the gradients that `learnt` has.
  RowGradients(const Call &call, const Mod &maskMod, const Mod &scoreMod, LearntSums &learnt);

  /// Adds what the row's scores at `positions`, which rise, give to each gradient. Gives their
  /// share of the row's d_q.
  Sums add(const Row &row, std::span<const int64_t> positions, std::vector<KeyGradients> &keys);

  std::string strayLoad; ///< The first out-of-range aux index at a kept key, or "".

private:
  struct Query;

  void addBlock(Query &query, std::span<const int64_t> positions, std::vector<KeyGradients> &keys);
  /// `s` is the score after the mod, and `lane` its place in the mod's last run.
  void addScore(Query &query, const Term &s, size_t lane, int64_t kv, KeyGradients &key);
  void noteStrayLoad(const ModEvaluator &mod, const Row &row, int64_t kv, size_t lane);

  const Call &call;
  DType dtype;
  double scale;
  double tanhError; ///< NVIDIA's tanh has 16 good bits, which serve 16-bit dtypes.
  std::optional<ModEvaluator> mask, score;
  std::vector<std::pair<size_t, Sums *>> learntLoads; ///< The score mod's nodes.
};

} // namespace lanewise::reference
