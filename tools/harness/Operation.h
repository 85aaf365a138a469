// What tools and tests need to know of an op. Each op implements it in tools/ops. A checked launch:
//
//     Tensors tensors = randomInputs(spec, shape, scalars, seed);
//     addOutputs(spec, tensors);
//     Tensors before = snapshot(spec, tensors);
//     runOnce(kernel, device, tensors, scalars);
//     CheckReport report = check(spec, before, tensors, scalars);
#pragma once

#include "tools/harness/Inputs.h"
#include "tools/reference/Check.h"
#include "tools/reference/Work.h"

namespace lanewise::harness {

using Names = std::vector<std::string>;

struct ArgumentNames {
  Names required, optional; ///< Input tensors. The first has a row for each row of work.
  Names outputs;            ///< Tensors that are written, optional and in-place ones included.
  Names scalars;            ///< Integers that a launch takes beside the spec's own scalars.
};

struct PlanOptions {
  std::string format = "table";
  std::optional<int64_t> cores;
  bool toFile = false; ///< Whether a binary format may be written as it is.
};

class Operation {
public:
  virtual ~Operation() = default;

  virtual ArgumentNames arguments(const Spec &spec) const = 0;
  /// For `lanewise doctor`: the JSON members of a typical spec, but for `op`. Every target must
  /// take it, and its check must be quick.
  virtual std::string sampleKeys() const { return R"("dtype": "bf16", "head_dim": 128)"; }
  /// The same for each form of the op that takes other instructions, by a word for it.
  virtual std::map<std::string, std::string> otherSamples() const { return {}; }
  /// The sizes that may be set, beside those of the spec's `example`. A name that ends in `_lens`
  /// takes a list.
  virtual Names moreSizes() const { return {"q_lens", "kv_lens"}; }
  /// `Shape::own`, from the sizes and the scalars.
  virtual std::any ownShape(const Sizes &, const Scalars &) const { return {}; }
  virtual Tensors randomInputs(const Spec &spec, const Shape &shape, const Scalars &scalars,
                               uint64_t seed) const = 0;
  /// `scalars`, and those that a launch on random inputs of this shape needs too.
  virtual Scalars randomScalars(const Spec &, const Shape &, Scalars scalars) const {
    return scalars;
  }
  /// The inputs may be a user's, which no launch has checked yet.
  virtual void addOutputs(const Spec &spec, Tensors &tensors) const = 0;
  virtual reference::CheckReport check(const Spec &spec, const Tensors &before,
                                       const Tensors &after, const Scalars &scalars,
                                       const reference::CheckOptions &options) const = 0;
  virtual reference::Work work(const Spec &spec, const Tensors &tensors,
                               const Scalars &scalars) const = 0;
  /// Whether a second launch on the same tensors leaves them as the first did.
  virtual bool repeatable() const { return true; }

  /// For `lanewise plan`: the inputs whose elements decide how a launch deals its work among cores.
  /// Of the others only the shapes count. Empty for an op that has no plan.
  virtual Names planInputs() const { return {}; }
  /// Random inputs that are enough for a plan.
  virtual Tensors randomOutline(const Spec &spec, const Shape &shape,
                                const Scalars &scalars) const {
    return randomInputs(spec, shape, scalars, 0);
  }
  virtual std::string plan(const Spec &, const Tensors &, const Scalars &,
                           const PlanOptions &) const {
    return {};
  }
};

template <class Derived> const Operation &instanceOf() {
  static const Derived instance;
  return instance;
}

/// Each op's, from its folder in tools/ops. It is null for an op that has none yet.
#define LANEWISE_OP(name)                                                                          \
  namespace name {                                                                                 \
  [[gnu::weak]] const Operation &operation();                                                      \
  }
#include "templates/Ops.def"

/// Null for an op that has none.
const Operation *findOperation(const OpForm &op);
const Operation &operationOf(const Spec &spec);

/// Those of `tensors` that a launch writes, in place or not.
Names outputNames(const Spec &spec, const Tensors &tensors);

/// The tensors as they are now. Only memory that a launch writes is copied.
Tensors snapshot(const Spec &spec, const Tensors &tensors);

/// Compares a launch's outputs with the reference, and requires that no byte around or between
/// their elements changed. `before` is a snapshot from before the launch.
reference::CheckReport check(const Spec &spec, const Tensors &before, const Tensors &after,
                             const Scalars &scalars = {},
                             const reference::CheckOptions &options = {});

} // namespace lanewise::harness
