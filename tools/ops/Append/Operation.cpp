#include "runtime/Error.h"
#include "tools/harness/Batch.h"
#include "tools/ops/Append/Check.h"

#include <cmath>

namespace lanewise::harness {
namespace {

using namespace ops::append;

/// The angles of the usual rotary embedding, whose base is 10,000.
void addRotaryTables(const Spec &spec, const Shape &shape, int64_t positions, Tensors &tensors) {
  int64_t pairs = (shape.rotaryDim > 0 ? shape.rotaryDim : spec[key::headDim] / 16 * 16) / 2;
  auto angle = [&](const Dims &index) {
    return double(index[0]) * std::pow(1e4, -double(index[1]) / double(pairs));
  };
  addTensor(tensors, "rotary_cos", spec[key::dtype], {positions, pairs})
      .generate([&](const Dims &index, int64_t) { return std::cos(angle(index)); });
  addTensor(tensors, "rotary_sin", spec[key::dtype], {positions, pairs})
      .generate([&](const Dims &index, int64_t) { return std::sin(angle(index)); });
}

class Append : public Operation {
public:
  ArgumentNames arguments(const Spec &spec) const override {
    ArgumentNames names{.required = batchInputs(spec, /*appends=*/true),
                        .outputs = {"k", "v", "kv_lens_out"}};
    if (spec[key::pageSize])
      names.scalars = {"keys_before"};
    names.required.insert(names.required.begin(), {"k_new", "v_new"});
    if (spec[rotary]) {
      names.required.insert(names.required.end(), {"rotary_cos", "rotary_sin"});
      names.optional = {"q"};
      names.outputs.emplace_back("q_out");
      names.scalars.emplace_back("rotate_q_at_start");
    }
    return names;
  }

  Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &,
                       uint64_t seed) const override {
    if (shape.kvLens.empty() && shape.kvLen < shape.qLen)
      throw badInput("kv_len (" + std::to_string(shape.kvLen) +
                     ") counts an append's new tokens, so it must be at least q_len (" +
                     std::to_string(shape.qLen) + ")");
    Tensors tensors;
    BatchBuilder batch(spec, shape, seed, tensors, /*appends=*/true);
    batch.addTokens("k_new", shape.kvHeads, spec[key::headDim]);
    batch.addTokens("v_new", shape.kvHeads, spec[key::vHeadDim]);
    batch.addCaches();
    if (!spec[rotary])
      return tensors;
    addRotaryTables(spec, shape, std::max<int64_t>(batch.longestKv(), 1), tensors);
    if (shape.rotateQ)
      batch.addTokens("q", shape.qHeads, spec[key::headDim]);
    return tensors;
  }

  void addOutputs(const Spec &spec, Tensors &tensors) const override {
    if (tensors.contains("q"))
      addTensor(tensors, "q_out", spec[key::dtype], tensors.at("q").shape);
  }

  reference::CheckReport check(const Spec &spec, const Tensors &before, const Tensors &after,
                               const Scalars &scalars,
                               const reference::CheckOptions &) const override {
    return reference::checkAppend(spec, viewsOf(before), viewsOf(after), scalars);
  }

  /// A rotated pair takes four products and two sums, and each token reads a row of both tables.
  reference::Work work(const Spec &spec, const Tensors &tensors, const Scalars &) const override {
    reference::Call call(spec, viewsOf(tensors), {}, "k_new");
    auto rows = double(call.rowCount());
    reference::Work work{.bytes = rows * (spec[key::headDim] + spec[key::vHeadDim]) *
                                  (bytesOf(spec[key::dtype]) + bytesOf(spec[key::kvDType]))};
    if (!spec[rotary] || rows == 0)
      return work;
    auto pairs = double(tensors.at("rotary_cos").shape[1]);
    work.bytes += rows / double(call.kvHeads) * 2 * pairs * bytesOf(spec[key::dtype]);
    if (const reference::View *q = call.find("q")) {
      work.bytes += 2 * q->bytes();
      rows += double(tensors.at("q").count()) / spec[key::headDim];
    }
    work.flop = 6 * pairs * rows;
    return work;
  }
};

} // namespace

const Operation &append::operation() { return instanceOf<Append>(); }

} // namespace lanewise::harness
