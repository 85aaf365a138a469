#pragma once

#include "tools/reference/Mod.h"

#include <array>
#include <functional>
#include <span>

namespace lanewise::reference {

enum class Precision { Float64, Float32 };

/// Towards zero; saturates, and NaN gives 0.
int64_t truncate(double value);

/// A run of one token's channels from `d` on, in a state update or a scan.
struct ChannelRun {
  int64_t b = 0, t = 0, h = 0, d = 0;
  const double *input = nullptr; ///< The mod's first float, for each lane.
  const double *z = nullptr, *v = nullptr;
};

/// Evaluates a mod for a run of one row's keys or one token's channels, a node at a time. For one
/// thread.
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

  /// Lane i is key `keys[i]`.
  void run(const Row &row, std::span<const int64_t> keys, const double *scores,
           Precision precision);

  void run(const ChannelRun &channels, size_t count);

  /// A lane's value with float32's error, when its `dt` or `y` may be off by `inputError`. A branch
  /// in doubt may go either way, but a load is held to the index found here. Each tanh may be off
  /// by a further `tanhError` of itself.
  Bounded bounded(size_t lane, double inputError, double tanhError = 0);
  bool hasTanh() const;

  /// The derivative by the score, or else by what the node `load` read or names, in the lane that
  /// `bounded` was last given. At a kink that is in doubt, the error spans both sides.
  Bounded derivative(std::optional<size_t> load = {});
  /// The row-major place of the element that the node `load` read.
  int64_t placeOf(size_t load, size_t lane) const;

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

  template <class LoadName> void evaluate(size_t count, Precision precision, LoadName load);
  void compute(const Node &node, Values &result) const;
  void loadName(const Node &node, Values &result, const Row &row) const;
  void loadTensor(const Node &node, Values &result);

  const Mod &mod;
  const Views &tensors;
  std::vector<Values> values;
  std::vector<Bounded> bounds, tangents; ///< Of one lane.
  size_t lanes = 0;
  bool clamped = false; ///< Whether any index in the last run was out of range.
};

} // namespace lanewise::reference
