// The ops of a spec, their signatures and their variants.
#include "dialects/Lw/Verifiers.h"
#include "dialects/Tile/Launch.h"
#include "templates/Conv/Strip.h"
#include "templates/Kit/Schedules/Scheduler.h"
#include "templates/Kit/Signature/Rules.h"
#include "templates/Kit/Spec/Attributes.h"

#include "llvm/Support/FormatVariadic.h"

#define GET_OP_CLASSES
#include "templates/Conv/Op.cpp.inc"

using namespace mlir;

namespace lanewise {
namespace {

using rules::Tensor;

template <typename Op> Operation *createConv(OpBuilder &builder, Location loc, const Spec &spec) {
  namespace own = ops::causal_conv;
  return Op::create(builder, loc, elementType(builder, spec[key::dtype]),
                    elementType(builder, spec[own::weightDType]), spec[own::width],
                    spec[own::silu]);
}

template <typename Op> LogicalResult verifyConv(Op op) {
  if (!lw::isConvWidth(op.getWidthAttr().getInt()))
    return op.emitOpError("width must be 2, 3 or 4, but is ") << op.getWidthAttr().getInt();
  return success(succeeded(lw::verifyFloat(op, "dtype", op.getDtype())) &&
                 succeeded(lw::verifyFloat(op, "weight_dtype", op.getWeightDtype())));
}

const rules::Size &channelCount() {
  static const rules::Size count{"x.size[2]", "x's channel count"};
  return count;
}

Tensor addLikeX(Signature &signature, TensorParam param) {
  const Tensor tensor(signature, std::move(param));
  tensor.requireSize(0, {"x.size[0]", "x's batch size"});
  tensor.requireSize(1, {"x.size[1]", "x's length"});
  if (tensor.param.rank == 3)
    tensor.requireSize(2, channelCount());
  tensor.requireUnitLastStride();
  tensor.requireForwardStrides();
  return tensor;
}

/// `weight` and `bias`, or their gradients.
void addFilter(Signature &signature, const std::string &prefix, DType dtype, int width) {
  const bool written = !prefix.empty();
  const Tensor weight(signature, {prefix + "weight", dtype, 2, /*optional=*/false, written});
  weight.requireSize(0, channelCount());
  weight.requireSize(1, rules::stated("width", width));
  weight.requireDense("must be row-major and dense");
  const Tensor bias(signature, {prefix + "bias", dtype, 1, /*optional=*/true, written});
  bias.requireSize(0, channelCount());
  bias.requireUnitLastStride();
}

template <typename Op> void addConvInputs(Signature &signature, Op op) {
  const Tensor x = addLikeX(signature, {"x", dtypeOf(op.getDtype()), 3});
  x.requireBoundedSizes();
  addFilter(signature, "", dtypeOf(op.getWeightDtype()), static_cast<int>(op.getWidth()));
  addLikeX(signature, {"seq_idx", DType::I32, 2, /*optional=*/true});
  const Tensor starts = rules::addIndices(signature, "cu_seqlens", 1, /*optional=*/true);
  starts.require("x.size[0] == 1 && " + starts.size(0) + " > 0",
                 "needs the tokens in one batch row, and an entry more than there are sequences");
  starts.requireBoundedSizes();
  x.require(llvm::formatv("min({0}, {1}) * x.size[2] < {1}", Conv(op, {}, 1).strips(), lw::maxRows),
            "is too large: (sequences + tokens / 32) * channels must be below 2^30");
}

struct ConvSchedule : ScheduleBasics {
  int run = 1; ///< The adjacent channels that a thread takes.

  static ArrayRef<Field<ConvSchedule>> fields() {
    static const std::vector<Field<ConvSchedule>> table = {{"run", &ConvSchedule::run}};
    return table;
  }
};

/// One variant moves vectors. The other takes any strides, and suits the state's layout.
LogicalResult scheduleConv(Scheduler &scheduler, std::initializer_list<const char *> tensors) {
  if (failed(scheduler.allow<ConvSchedule>()))
    return failure();
  const bool onCpu = scheduler.target.lanes == 1;
  ConvSchedule wide{{"vectors"}, onCpu ? 8 : 4};
  scheduler.force(wide);
  if (failed(scheduler.choose<ConvSchedule>({wide}, [](const ConvSchedule &s) {
        return llvm::is_contained({2, 4, 8}, s.run) ? "" : "run must be 2, 4 or 8";
      })))
    return failure();
  wide.guard.require(Count("x.size[2]").isMultipleOf(wide.run), "whole vectors of channels");
  if (!onCpu) {
    wide.guard.require(Count("x.size[0] * x.size[1]") >= Count(Conv::rows) * 4, "4 tokens a row");
    wide.guard.require(Count::address("weight").isMultipleOf(16), "aligned rows");
    for (const char *name : tensors)
      wide.guard.require(Count::address(name).isMultipleOf(16) &&
                             Count::stride(name, 0).isMultipleOf(wide.run) &&
                             Count::stride(name, 1).isMultipleOf(wide.run),
                         "aligned rows");
  }
  scheduler.add(wide);
  scheduler.add(ConvSchedule{{"elements"}});
  return success();
}

template <typename Op>
Conv describeConv(ModuleOp variant, Op op, DictionaryAttr schedule, const Target &target) {
  const auto chosen = scheduleFrom<ConvSchedule>(schedule);
  const Conv conv(op, target, chosen.run);
  tile::launch::setOnVariant(
      variant, chosen.guard.formula(), conv.workspaceBytes(),
      llvm::formatv("a thread takes {0} tokens of {1} channels", conv.length, conv.run).str());
  ContentCheck::addKernel(
      variant, target, "cu_seqlens.given ? " + Formula(Conv::rows) + " : 0",
      [](ContentCheck &check, const Val &row) { spanOf(check, "cu_seqlens", row, "x.size[1]"); });
  return conv;
}

} // namespace

Operation *lw::CausalConvOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  return createConv<CausalConvOp>(builder, loc, spec);
}

Operation *lw::CausalConvBackwardOp::fromSpec(OpBuilder &builder, Location loc, const Spec &spec) {
  return createConv<CausalConvBackwardOp>(builder, loc, spec);
}

LogicalResult lw::CausalConvOp::verify() { return verifyConv(*this); }
LogicalResult lw::CausalConvBackwardOp::verify() { return verifyConv(*this); }

void lw::CausalConvOp::addArguments(Signature &signature, const Target & /*target*/) {
  const DType dtype = dtypeOf(getDtype());
  addConvInputs(signature, *this);
  addLikeX(signature, {.name = "out", .dtype = dtype, .rank = 3, .written = true});
  const Tensor slots = rules::addIndices(signature, "state_batch_indices", 1, /*optional=*/true);
  const char *each = "must have an entry for each sequence on axis 0";
  slots.require(slots.size(0) + " >= " + Conv::rows, each);
  const Tensor initial(signature, {"initial_state", dtype, 3, /*optional=*/true});
  const Tensor final(
      signature, {"final_state", dtype, 3, /*optional=*/true, /*written=*/true, {"initial_state"}});
  for (const Tensor &state : {initial, final}) {
    state.require("!seq_idx.given",
                  "excludes 'seq_idx'; give 'cu_seqlens', for a state a sequence");
    state.require(slots.given() + " || " + state.size(0) + " >= " + Conv::rows, each);
    state.requireSize(1, channelCount());
    state.require(state.size(2) + " >= " + std::to_string(getWidth() - 1),
                  "must have at least width - 1 tokens on axis 2");
    state.requireForwardStrides();
    state.requireBoundedSizes();
  }
}

void lw::CausalConvBackwardOp::addArguments(Signature &signature, const Target & /*target*/) {
  const DType dtype = dtypeOf(getDtype());
  addConvInputs(signature, *this);
  addLikeX(signature, {"d_out", dtype, 3});
  addLikeX(signature, {.name = "d_x", .dtype = dtype, .rank = 3, .written = true});
  addFilter(signature, "d_", DType::F32, static_cast<int>(getWidth()));
}

LogicalResult lw::CausalConvOp::schedule(Scheduler &scheduler) {
  return scheduleConv(scheduler, {"x", "out"});
}

LogicalResult lw::CausalConvBackwardOp::schedule(Scheduler &scheduler) {
  return scheduleConv(scheduler, {"x", "d_out", "d_x"});
}

void lw::CausalConvOp::buildVariant(ModuleOp variant, DictionaryAttr schedule,
                                    const Target &target) {
  buildConvForward(variant, describeConv(variant, *this, schedule, target));
}

void lw::CausalConvBackwardOp::buildVariant(ModuleOp variant, DictionaryAttr schedule,
                                            const Target &target) {
  buildConvBackward(variant, describeConv(variant, *this, schedule, target));
}

} // namespace lanewise
