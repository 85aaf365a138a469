#include "templates/Conv/Spec.h"
#include "tools/harness/Batch.h"
#include "tools/harness/Random.h"
#include "tools/reference/Compare.h"
#include "tools/reference/Expected.h"
#include "tools/reference/Faults.h"

#include <cmath>

namespace lanewise::harness {
namespace {

namespace conv = ops::causal_conv;
using reference::Dense;
using reference::DenseTensors;

bool givesGradients(const Spec &spec) { return spec.op->name == "causal_conv_backward"; }

/// Both passes over one sequence.
class Convolution {
public:
  Convolution(const Spec &spec, const Tensors &tensors, int64_t row,
              const reference::Rounder &round)
      : spec(spec), tensors(tensors), round(round), width(spec[conv::width]), batch(row),
        length(tensors.at("x").shape[1]), slot(row) {
    if (tensors.contains("cu_seqlens")) {
      batch = 0;
      std::tie(start, length) = reference::packedSpan(tensors.at("cu_seqlens"), row, length);
    }
    if (tensors.contains("state_batch_indices"))
      slot = tensors.at("state_batch_indices").integer({row});
  }

  void forward(int64_t c, DenseTensors &results) const {
    for (int64_t t = 0; t < length; ++t) {
      const double sum = convolve(t, c);
      const double y = spec[conv::silu] ? round(sum / (1 + std::exp(-sum))) : sum;
      *results.at("out").at({batch, start + t, c}) = idOf(t) < 0 || slot < 0 ? 0 : y;
    }
    if (const auto state = results.find("final_state");
        state != results.end() && slot >= 0 && slot < state->second.shape[0])
      for (int64_t held = state->second.shape[2], i = 0; i < held; ++i)
        *state->second.at({slot, c, i}) = input(length - held + i, c);
  }

  void backward(int64_t c, DenseTensors &results) const {
    for (int64_t t = 0; t < length; ++t) {
      *results.at("d_x").at({batch, start + t, c}) = 0;
      const double sum = convolve(t, c), open = 1 / (1 + std::exp(-sum));
      const double slope = spec[conv::silu] ? open * (1 + sum * (1 - open)) : 1;
      const double gradient =
          idOf(t) < 0 ? 0 : round(tensors.at("d_out").get({batch, start + t, c}) * slope);
      if (results.contains("d_bias"))
        *results.at("d_bias").at({c}) += gradient;
      for (int64_t back = 0; back <= std::min(reach(t), t); ++back) {
        *results.at("d_weight").at({c, width - 1 - back}) += gradient * input(t - back, c);
        *results.at("d_x").at({batch, start + t - back, c}) += gradient * weight(c, back);
      }
    }
  }

private:
  int64_t idOf(int64_t t) const {
    return tensors.contains("seq_idx") ? tensors.at("seq_idx").integer({batch, start + t}) : 0;
  }
  /// How far back a token sees.
  int64_t reach(int64_t t) const {
    int64_t back = 0;
    while (back + 1 < width && (t - back <= 0 || idOf(t - back - 1) == idOf(t)))
      ++back;
    return back;
  }
  double input(int64_t t, int64_t c) const {
    if (t >= 0)
      return tensors.at("x").get({batch, start + t, c});
    const auto state = tensors.find("initial_state");
    if (state == tensors.end() || slot < 0 || slot >= state->second.shape[0] ||
        -t > state->second.shape[2])
      return 0;
    return state->second.get({slot, c, state->second.shape[2] + t});
  }
  double weight(int64_t c, int64_t back) const {
    return tensors.at("weight").get({c, width - 1 - back});
  }
  double convolve(int64_t t, int64_t c) const {
    double sum = tensors.contains("bias") ? tensors.at("bias").get({c}) : 0;
    for (int64_t back = 0; back <= reach(t); ++back)
      sum += weight(c, back) * input(t - back, c);
    return round(sum);
  }

  const Spec &spec;
  const Tensors &tensors;
  reference::Rounder round;
  int64_t width, batch, start = 0, length, slot;
};

DenseTensors convolveAll(const Spec &spec, const Tensors &tensors,
                         const reference::Rounder &round) {
  DenseTensors results;
  for (const std::string &name : outputNames(spec, tensors)) {
    results[name] = Dense(tensors.at(name));
    if (name == "d_weight" || name == "d_bias")
      std::ranges::fill(results[name].values, 0);
  }
  const Dims &shape = tensors.at("x").shape;
  const int64_t rows =
      tensors.contains("cu_seqlens") ? tensors.at("cu_seqlens").shape[0] - 1 : shape[0];
  for (int64_t row = 0; row < rows; ++row) {
    const Convolution sequence(spec, tensors, row, round);
    for (int64_t c = 0; c < shape[2]; ++c)
      givesGradients(spec) ? sequence.backward(c, results) : sequence.forward(c, results);
  }
  return results;
}

class CausalConv : public Operation {
public:
  std::string sampleKeys() const override { return R"("dtype": "bf16", "width": 4, "silu": true)"; }

  ArgumentNames arguments(const Spec &spec) const override {
    if (givesGradients(spec))
      return {{"x", "weight", "d_out"},
              {"bias", "seq_idx", "cu_seqlens"},
              {"d_x", "d_weight", "d_bias"}};
    return {{"x", "weight"},
            {"bias", "seq_idx", "cu_seqlens", "initial_state", "state_batch_indices"},
            {"out", "final_state"}};
  }

  Names moreSizes() const override { return {"q_lens"}; }
  std::any ownShape(const Sizes &sizes, const Scalars &) const override {
    return sizes.get("dim", 256);
  }

  /// Without a `dim`, the channels are `qHeads`. With `qLens`, the batch is packed.
  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &,
                       uint64_t seed) const override {
    requireLengths("q_lens", shape.qLens, shape.batch);
    const int64_t dim = shape.own.has_value() ? shape.ownAs<int64_t>() : shape.qHeads;
    Tensors tensors;
    Dims tokens = {shape.batch, shape.qLen, dim};
    if (!shape.qLens.empty()) {
      addIndices(tensors, "cu_seqlens", offsetsOf(shape.qLens));
      tokens = {1, offsetsOf(shape.qLens).back() + shape.spareTokens, dim};
    }
    const auto add = [&](const char *name, const Key<DType> &type, const Dims &sizes) {
      fillNormal(addTensor(tensors, name, spec[type], sizes), seed, name);
    };
    add("x", key::dtype, tokens);
    add("weight", conv::weightDType, {dim, spec[conv::width]});
    add("bias", conv::weightDType, {dim});
    if (givesGradients(spec))
      add("d_out", key::dtype, tokens);
    else
      add("initial_state", key::dtype, {shape.batch, dim, spec[conv::width] - 1});
    return tensors;
  }

  void addOutputs(const Spec &spec, Tensors &tensors) const override {
    const auto addLike = [&](const char *name, const char *input, DType dtype) {
      if (tensors.contains(input))
        addTensor(tensors, name, dtype, tensors.at(input).shape);
    };
    addLike(givesGradients(spec) ? "d_x" : "out", "x", spec[key::dtype]);
    addLike("final_state", "initial_state", spec[key::dtype]);
    if (givesGradients(spec)) {
      addLike("d_weight", "weight", DType::F32);
      addLike("d_bias", "bias", DType::F32);
    }
  }

  reference::CheckReport check(const Spec &spec, const Tensors &before, const Tensors &after,
                               const Scalars &, const reference::CheckOptions &) const override {
    const Dims &shape = before.at("x").shape;
    reference::CheckReport report{.rows = shape[0] * shape[1]};
    if (before.contains("cu_seqlens") &&
        reference::noteFault(
            report, reference::findBadOffset("cu_seqlens", before.at("cu_seqlens"), shape[1])))
      return report;
    report.rowsChecked = report.rows;
    const DenseTensors plain = convolveAll(spec, before, reference::Rounder(spec[key::dtype]));
    // The plain pass here rounds a sum once, where float32 rounds each of its steps.
    constexpr double sumRoundings = 16;
    for (const auto &[name, exact] : convolveAll(spec, before, reference::Rounder()))
      compareWhole(name, after.at(name), exact, plain.at(name),
                   sumRoundings * reference::epsilonOf(DType::F32) * largestOf(exact), report);
    return report;
  }

  reference::Work work(const Spec &spec, const Tensors &tensors, const Scalars &) const override {
    return {double(tensors.at("x").count()) * spec[conv::width] * (givesGradients(spec) ? 6 : 2),
            bytesIn(tensors)};
  }
};

} // namespace

const Operation &causal_conv::operation() { return instanceOf<CausalConv>(); }
const Operation &causal_conv_backward::operation() { return instanceOf<CausalConv>(); }

} // namespace lanewise::harness
