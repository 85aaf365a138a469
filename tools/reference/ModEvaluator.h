#pragma once

#include "tools/reference/Mod.h"

#include <array>
#include <functional>

namespace lanewise::reference {

enum class Precision { Float64, Float32 };

/// Evaluates a mod for a run of one row's keys, a node at a time. For one thread.
class ModEvaluator {
public:
  static constexpr size_t maxLanes = 128;

  /// Gets a tensor's name, one of its axes, and the index there before it is wrapped or clamped.
  using IndexVisitor = std::function<void(const std::string &, size_t, int64_t)>;

  /// `tensors` has the aux tensors. It and `mod` must outlive the evaluator.
  ModEvaluator(const Mod &mod, const Views &tensors);

  /// Lane i is key `firstKv + i`. `scores` has one for each lane, and is null for a mask.
  void run(const Row &row, int64_t firstKv, size_t count, const double *scores = nullptr,
           Precision precision = Precision::Float64);

  bool holds(size_t lane) const { return values[mod.result].integers[lane] != 0; }
  double score(size_t lane) const { return values[mod.result].reals[lane]; }

  /// Visits the least and the greatest index, over the last run, of each axis of each load.
  void visitExtremeIndices(const IndexVisitor &visit) const;

  /// Names a load that a lane's value rests on and that was out of range; else gives "". A load in
  /// the branch not taken does not count.
  std::string strayLoad(size_t lane) const;

private:
  struct Values {
    std::array<int64_t, maxLanes> integers;
    std::array<double, maxLanes> reals;
  };

  void compute(const Node &node, Values &result) const;
  void loadName(const Node &node, Values &result, const Row &row, int64_t firstKv) const;
  void loadTensor(const Node &node, Values &result);

  const Mod &mod;
  const Views &tensors;
  std::vector<Values> values;
  size_t lanes = 0;
  bool clamped = false; ///< Whether any index in the last run was out of range.
};

} // namespace lanewise::reference
