#include "templates/Kit/Signature/Coverage.h"
#include "templates/Kit/Signature/Rules.h"
#include "templates/Scan/Scan.h"

#include "llvm/Support/FormatVariadic.h"

namespace lanewise::rules {
namespace {

class ScanRules {
public:
  ScanRules(Signature &signature, const Scan &scan)
      : signature(signature), scan(scan), keyDim(stated("head_dim", scan.keyDim)),
        valueDim(stated("v_head_dim", scan.valueDim)) {}

  void addInputs(mlir::Attribute scale, const lw::OpMods &mods) const {
    const Tensor v(signature, {"v", dtypeOf(scan.dtype), 4});
    v.requireRows(valueDim, scan.target);
    v.requireFewRows("batch * tokens * heads");
    const Tensor q = addRows("q", keyDim, {});
    q.require(q.size(2) + " > 0 && " + scan.heads + " % " + q.size(2) + " == 0",
              "must have a head count that divides v's");
    addRows("k", keyDim, keyHeads);
    addGates("", /*written=*/false);
    if (scan.takesZ)
      addRows("z", valueDim, heads);

    const Tensor starts = addIndices(signature, "cu_seqlens", 1, /*optional=*/true);
    starts.require("v.size[0] == 1", "needs the tokens in one batch row");
    starts.require(llvm::formatv("{0} > 0 && min({0}, {2}) * {1} < {2}", starts.size(0), scan.heads,
                                 lw::maxRows / chunkSize),
                   "must have rows + 1 entries, and rows * heads must be below 2^24");
    v.require(llvm::formatv("{0} * {1} < {2}", scan.rows, scan.heads, lw::maxRows / chunkSize),
              "is too large: batch * heads must be below 2^24");
    requireScale(signature, scale);
    requireCovered(mods, "gate_mod", scan.gate, scan.byChannel ? scan.keyDim : 1);
    requireCovered(mods, "step_mod", scan.step, 1);
    requireCovered(mods, "output_mod", scan.output, scan.valueDim);
  }

  void addForward() const {
    addRows("out", valueDim, heads, /*written=*/true);
    const Formula unindexed = "!state_batch_indices.given";
    addState({.name = "initial_state"}, unindexed);
    addState({.name = "final_state", .written = true, .inPlaceOf = {"initial_state"}},
             unindexed + " && !dst_state_batch_indices.given");
    const Tensor accepted = addIndices(signature, "num_accepted_tokens", 1, /*optional=*/true);
    accepted.require("state_batch_indices.given && dst_state_batch_indices.given",
                     "needs 'state_batch_indices' and 'dst_state_batch_indices'");
    requireEachRow(accepted);
    for (const char *name : {"state_batch_indices", "dst_state_batch_indices"}) {
      const Tensor table(
          signature,
          {.name = name, .dtype = DType::I32, .rank = 2, .optional = true, .lackedAxes = {{1}}});
      requireEachRow(table);
      table.requireForwardStrides();
      table.requireBoundedSizes();
      table.require(table.size(1) + " == 1 || (" + table.size(1) + " > 1 && " + accepted.given() +
                        ")",
                    "must have one column, or with 'num_accepted_tokens' more");
    }
  }

  void addBackward(lw::ScanBackwardOp op) const {
    addRows("d_out", valueDim, heads);
    addState({.name = "initial_state"}, "1");
    addState({.name = "d_final_state"}, "1");
    addState({.name = "d_initial_state", .written = true}, "1");
    addRows("d_q", keyDim, keyHeads, /*written=*/true);
    addRows("d_k", keyDim, keyHeads, /*written=*/true);
    addRows("d_v", valueDim, heads, /*written=*/true);
    addGates("d_", /*written=*/true);
    if (scan.takesZ)
      addRows("d_z", valueDim, heads, /*written=*/true);
    addLearntGradients(signature, op);
  }

private:
  void requireTokens(const Tensor &tensor, const Size &headCount) const {
    tensor.requireSize(0, {"v.size[0]", "v's batch size"});
    tensor.requireSize(1, {scan.tokens, "v's length"});
    if (!headCount.value.empty())
      tensor.requireSize(2, headCount);
  }

  Tensor addRows(const char *name, const Size &width, const Size &headCount,
                 bool written = false) const {
    const Tensor tensor(signature, {name, dtypeOf(scan.dtype), 4, /*optional=*/false, written});
    requireTokens(tensor, headCount);
    tensor.requireRows(width, scan.target);
    return tensor;
  }

  /// `g` and `beta`, or their gradients.
  void addGates(const std::string &prefix, bool written) const {
    if (scan.decays) {
      const Tensor g(signature, {prefix + "g", dtypeOf(scan.gType), 3 + scan.byChannel,
                                 /*optional=*/false, written});
      requireTokens(g, heads);
      scan.byChannel ? g.requireRows(keyDim, scan.target) : g.requireForwardStrides();
    }
    const Tensor beta(signature,
                      {prefix + "beta", dtypeOf(scan.betaType), 3, /*optional=*/true, written});
    requireTokens(beta, heads);
    beta.requireForwardStrides();
  }

  void requireEachRow(const Tensor &tensor, const Formula &when = "1") const {
    tensor.require("!(" + when + ") || " + tensor.size(0) + " >= " + scan.rows,
                   "must have an entry for each sequence on axis 0");
  }

  /// Where `byRow` holds, sequence b has slot b.
  void addState(TensorParam param, const Formula &byRow) const {
    param.dtype = dtypeOf(scan.stateType), param.rank = 4, param.optional = true;
    const Tensor state(signature, std::move(param));
    const Size &inner = scan.vFirst ? keyDim : valueDim;
    state.requireSize(1, heads);
    state.requireSize(2, scan.vFirst ? valueDim : keyDim);
    state.requireRows(inner, scan.target);
    state.require(state.stride(2) + " == " + inner.value, "must have each head's state dense");
    state.requireBoundedSizes();
    requireEachRow(state, byRow);
  }

  void requireCovered(const lw::OpMods &mods, const char *key, mlir::Block &mod, int width) const {
    const Formula lastHead = lastOf(scan.heads), lastChannel = std::to_string(width - 1);
    requireCoverage(signature, {{{key, mod.getParent()}},
                                mods.names,
                                allPositive({scan.rows, scan.tokens, scan.heads}),
                                {{{lastOf(scan.rows), lastOf(scan.tokens), lastHead, lastChannel},
                                  "!cu_seqlens.given"},
                                 {{std::nullopt, "0", lastHead, lastChannel}}}});
  }

  Signature &signature;
  const Scan &scan;
  const Size keyDim, valueDim;
  const Size heads{"v.size[2]", "v's head count"}, keyHeads{"q.size[2]", "q's head count"};
};

} // namespace
} // namespace lanewise::rules

namespace lanewise {

void lw::ScanOp::addArguments(Signature &signature, const Target &target) {
  const Scan scan(*this, target);
  const rules::ScanRules declared(signature, scan);
  declared.addInputs(getScale(), *getMods());
  declared.addForward();
}

void lw::ScanBackwardOp::addArguments(Signature &signature, const Target &target) {
  const Scan scan(*this, target);
  const rules::ScanRules declared(signature, scan);
  declared.addInputs(getScale(), *getMods());
  declared.addBackward(*this);
}

} // namespace lanewise
