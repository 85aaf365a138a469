// The schedules that a backward pass may have, best first.
#include "dialects/Lw/Masks.h"
#include "dialects/Tile/SharedMemory.h"
#include "templates/AttentionBackward/Learnt.h"
#include "templates/Kit/Mods/AuxTensor.h"
#include "templates/Kit/Schedules/Scheduler.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise::backward {

ArrayRef<Field<Schedule>> Schedule::fields() {
  using S = Schedule;
  static const std::vector<Field<S>> table = {{"rows", &S::rows},
                                              {"cols", &S::cols},
                                              {"across", &S::across},
                                              {"tall", &S::tall},
                                              {"stages", &S::stages},
                                              {"gradient_stages", &S::gradientStages},
                                              {"aux_stages", &S::auxStages},
                                              {"weight_stages", &S::weightStages},
                                              {"sum_stages", &S::sumStages},
                                              {"loaders", &S::loaders},
                                              {"writers", &S::writers},
                                              {"diagonals", &S::diagonals},
                                              {"registers", &S::registers},
                                              {"overlap", &S::overlap},
                                              {"sum_cols", &S::sumCols},
                                              {"v_cols", &S::valueCols},
                                              {"staging", &S::staging},
                                              {"aux_boxes", &S::auxByTma},
                                              {"tile_lists", &S::listed}};
  return table;
}

std::string Schedule::describe() const {
  std::string text = formatv("tile {0}x{1}, walked by keys", cols, rows);
  if (across > 1)
    text += formatv(", {0} groups a row", across);
  if (tall)
    text += ", 32 rows a warp";
  if (valueCols > 0)
    text += formatv(", V in slices of {0}", valueCols);
  if (weightStages == 0)
    text += ", dS in the stage of dO";
  if (loaders > 0)
    text += formatv(", {0} Q stages, {1} dO stages", stages, gradientStages);
  text += writers > 0 ? ", dQ added by TMA" : ", dQ added from registers";
  if (!staged.empty())
    text += formatv(", {0} aux loads as tiles by TMA", staged.size());
  return text;
}

namespace {

using List = std::vector<Schedule>;

struct Shape {
  int rows, cols, across;
  int tall = 0;
};

/// Of the score mod and dropout. A light mod is short, and holds no tile of loaded values or of
/// their gradient.
enum class Burden { None, Light, Heavy };

Burden burdenOf(lw::AttentionBackwardOp op) {
  const auto varies = [](lw::AuxLoadOp load) {
    return variesWith(load, "q") || variesWith(load, "kv");
  };
  if (op.getDropout() || llvm::range_size(op.getScore().getOps()) > 24 ||
      llvm::any_of(op.getScore().getOps<lw::AuxLoadOp>(), varies) || !learntLoadsOf(op).empty())
    return Burden::Heavy;
  return op.getScore().empty() ? Burden::None : Burden::Light;
}

/// `mma.sync` is bound by its reads of shared memory, and by the atomics of dQ. So these have as
/// many keys, and as square a part for each warp, as the registers allow.
std::vector<Shape> shapesForWarps(const Operands &tensors, const Target &target, Burden burden,
                                  bool listed) {
  const int dims = tensors.depth + tensors.width;
  const bool isPlain = burden == Burden::None;
  const bool roomy =
      target.movesRegisters && !listed && (isPlain || (burden == Burden::Light && dims > 128));
  std::vector<Shape> shapes;
  if (dims <= 128) {
    if (roomy)
      shapes.insert(shapes.end(), {{128, 128, 2, 1}, {128, 64, 1}});
    shapes.push_back({128, 32, 1});
  } else if (dims <= 256 && tensors.depth <= 128) {
    if (roomy)
      shapes.push_back({128, 64, 2, 1});
    if (roomy || (target.movesRegisters && isPlain))
      shapes.push_back({128, 32, 1});
    shapes.push_back(listed ? Shape{64, 32, 1} : Shape{64, 64, 2});
  } else {
    shapes.push_back({64, target.movesRegisters ? 64 : 32, 2});
  }
  shapes.push_back({32, 32, dims > 256 ? 2 : 1});
  return shapes;
}

/// Eight warps have 168 registers beside a producer that cannot hand its own over, and 255 without.
std::vector<Shape> selfFedShapes(const Operands &tensors, const Target &target, Burden burden,
                                 bool listed) {
  if (!target.roles || target.movesRegisters || burden > (listed ? Burden::None : Burden::Light))
    return {};
  const int dims = tensors.depth + tensors.width, cols = dims <= 128 ? 128 : 64;
  if (dims > 256 || tensors.depth > 128)
    return {{64, 64, 2}, {64, 32, 2}};
  if (listed) // A mask's bits are laid out for whole rows.
    return {{128, cols, 1}};
  return {{128, cols, 2, 1}, {128, cols, 1}};
}

/// A thread holds dK, dV, and a tile each of S and dP.
std::vector<Shape> shapesFor(const Operands &tensors, const Target &target, Burden burden,
                             bool listed) {
  if (target.lanes == 1)
    return {{64, 64, 1}};
  if (!target.roles) // Its groups cannot divide the columns of dQ.
    return {{64, 64, 1}, {32, 32, 1}, {16, 16, 1}};
  if (!target.asyncMatmul)
    return shapesForWarps(tensors, target, burden, listed);
  if (burden == Burden::None && std::max(tensors.depth, tensors.width) <= 64)
    return {{128, 128, 1}};
  return {tensors.depth + tensors.width <= 256 && tensors.depth <= 128 ? Shape{128, 64, 1}
                                                                       : Shape{64, 64, 2}};
}

/// A mask's bits take a consumer fewer registers than the mask does, unless that is simple.
bool wantsLists(lw::AttentionBackwardOp op) {
  return !op.getMask().empty() &&
         (op->hasAttr(lw::intricateAttr) || op->hasAttr(lw::fallbackAttr) ||
          !lw::probesOf(op).empty() || !op.getMask().getOps<lw::AuxLoadOp>().empty());
}

/// Has the first dense bias come by TMA, behind a guard. False if there is none.
bool stageBias(lw::AttentionBackwardOp op, Schedule &s, const Operands &tensors) {
  for (auto [index, load] : llvm::enumerate(auxLoadsOf(op))) {
    const AuxTensor tensor(load);
    const int bytes = tile::bytesOf(tensor.storage());
    if (load->getParentRegion() != &op.getScore() || !tensor.tmaRowAxis() ||
        (bytes != 2 && bytes != 4))
      continue;
    s.name += "_aligned";
    s.staged = {static_cast<int>(index)}, s.auxByTma = 1;
    s.guard.require(tensor.suitsTma(tensors.q.tokens(), tensors.k.tokens()),
                    load.getTensor().str() + " has aligned rows");
    return true;
  }
  return false;
}

int loadersOf(const Target &target) {
  return target.tma ? target.lanes : target.roles ? 4 * target.lanes : 0;
}

bool mayMoveRegisters(const Schedule &s, const Target &target) {
  return target.movesRegisters && s.allConsumers(target) == 2 * registerTeam;
}

/// Stages of Q, of dO, and of dS; then those of dQ, and its columns.
using Depths = std::array<int, 5>;

/// Consumers that feed themselves load a part of a step ahead, so one stage of Q and dO will do.
std::vector<Depths> depthsFor(const Schedule &s, const Target &target) {
  if (s.isSelfFed(target))
    return {{1, 1, 2, 0, 0}, {1, 1, 1, 0, 0}, {1, 1, 0, 0, 0}};
  std::vector<Depths> depths;
  if (target.tma)
    depths = {{3, 2, 2, 2, 0},  {2, 2, 2, 2, 0},  {2, 2, 2, 3, 64}, {2, 2, 2, 2, 64},
              {2, 1, 1, 3, 64}, {2, 1, 1, 2, 64}, {2, 2, 2, 1, 0},  {2, 2, 1, 1, 0}};
  if (target.roles)
    depths.insert(depths.end(), {{2, 2, 2, 0, 0}, {2, 2, 1, 0, 0}, {2, 1, 1, 0, 0}});
  depths.push_back({1, 1, 1, 0, 0});
  return depths;
}

List candidatesLike(Schedule s, lw::AttentionBackwardOp op, const Operands &tensors,
                    const Scheduler &scheduler) {
  const Target &target = scheduler.target;
  List list;
  const bool hasRelativeBias = llvm::any_of(learntLoadsOf(op), isRelativeBias);
  const Burden burden = burdenOf(op);
  std::vector<Shape> shapes = selfFedShapes(tensors, target, burden, s.listed);
  const size_t selfFed = shapes.size();
  llvm::append_range(shapes, shapesFor(tensors, target, burden, s.listed));
  for (const auto [index, shape] : llvm::enumerate(shapes)) {
    const auto &[rows, cols, across, tall] = shape;
    s.rows = scheduler.forcedOr("rows", rows), s.across = scheduler.forcedOr("across", across);
    s.tall = scheduler.isForced("rows") || scheduler.isForced("across") ? 0 : tall;
    s.tall = scheduler.forcedOr("tall", s.tall), s.cols = cols;
    s.loaders = scheduler.forcedOr("loaders", index < selfFed ? 0 : loadersOf(target));
    for (int auxStages = s.loaders > 0 ? 2 : 1; auxStages > 0; --auxStages)
      for (const auto &[stages, gradientStages, weightStages, sumStages, sumCols] :
           depthsFor(s, target)) {
        s.auxStages = auxStages;
        s.stages = stages, s.gradientStages = gradientStages, s.weightStages = weightStages;
        s.sumStages = std::max(sumStages, 1), s.sumCols = sumCols;
        s.diagonals = target.tma && hasRelativeBias && cols == 2 * target.lanes &&
                      tensors.depth <= widestSums;
        s.writers = sumStages == 0 ? 0 : op.getDeterministic() && !s.diagonals ? 2 : 1;
        // Small tiles leave the other roles enough registers not to spill.
        const bool isSmall = tensors.depth + tensors.width <= 128 && cols <= 64;
        s.registers = !mayMoveRegisters(s, target) ? 0 : isSmall ? 56 : 24;
        s.overlap = target.asyncMatmul;
        scheduler.force(list.emplace_back(s));
        list.back().auxByTma = s.auxByTma;
      }
  }
  return list;
}

std::string faultOf(const Schedule &s, lw::AttentionBackwardOp op, const Target &target) {
  if (s.tall && !target.tall)
    return "tall needs a target with mma.sync";
  const int groupRows = s.on(target).groupRows;
  const auto isSize = [&](int size) {
    return size >= groupRows && size <= 128 && llvm::isPowerOf2_32(size);
  };
  if (!isSize(s.rows) || !isSize(s.cols))
    return formatv("rows and cols must be powers of two from {0} to 128", groupRows);
  if (s.across < 1 || s.across > (target.roles ? 2 : 1) || (s.across > 1 && s.cols < 32))
    return "across must be 1, or on an NVIDIA target 2 with 32 cols or more";
  // A writer's buffer takes at least 32 columns from each warp.
  const bool takesFour =
      target.multipliesByWarp() && (s.writers == 0 || (s.sumCols == 0 && op.getHeadDim() > 64));
  const int most = takesFour ? 4 : target.roles ? 2 : 1;
  if (s.acrossQueries(target) < 1 || s.acrossQueries(target) > most)
    return formatv("rows times across must be from 1 to {0} times cols", most);
  if (std::min({s.stages, s.gradientStages, s.auxStages, s.sumStages}) < 1 ||
      std::max({s.stages, s.gradientStages, s.auxStages, s.weightStages, s.sumStages}) >
          (target.roles ? 4 : 1))
    return target.roles ? "each count of stages must be from 1 to 4"
                        : "each count of stages must be 1 on this target";
  const int valueCols = s.valueCols > 0 ? s.valueCols : static_cast<int>(op.getVHeadDim());
  if (s.weightStages < 1 &&
      (s.weightStages < 0 || !s.isSelfFed(target) || s.across > 1 ||
       tile::bytesOfBuffer({s.rows, s.cols}, 2) > tile::bytesOfBuffer({s.cols, valueCols}, 2)))
    return "weight_stages must be at least 1, or with no loaders 0 where across is 1 and dS fits "
           "in a stage of dO";
  if (s.isSelfFed(target) && std::max({s.stages, s.gradientStages, s.auxStages}) > 1)
    return "with no loaders, stages, gradient_stages and aux_stages must be 1";
  if ((s.loaders != loadersOf(target) && (s.loaders != 0 || target.tma)) ||
      s.writers > (target.tma ? 2 : 0))
    return "loaders must be 32 with TMA, else 0 or where there are roles 128, and writers at most "
           "2 with TMA";
  const bool moves = mayMoveRegisters(s, target);
  if (s.allConsumers(target) > 256 || (s.registers != 0 && (!moves || s.registers % 8 != 0 ||
                                                            s.registers < 24 || s.registers > 160)))
    return "there may be at most 256 consumers, and registers must be 0, or with two warpgroups a "
           "multiple of 8 from 24 to 160";
  if (s.diagonals &&
      (s.diagonals > 1 || !target.tma || s.cols != 2 * target.lanes || s.writers > 1))
    return "diagonals must be 0, or 1 on a target with TMA, with 64 cols and at most one writer";
  if (s.overlap > (!target.asyncMatmul ? 0 : s.stages > 1 ? 2 : 1))
    return "overlap needs a target whose matmul is asynchronous, and may be 2 only with 2 stages";
  if (s.diagonals && op.getHeadDim() > widestSums)
    return "diagonals needs a head_dim of at most 256";
  if (s.valueCols == 0 ? target.lanes > 1 && op.getVHeadDim() > widestSums
                       : target.lanes == 1 || (s.valueCols != 128 && s.valueCols != widestSums))
    return "v_cols must be 0, or on a GPU 128 or 256, as it must past a v_head_dim of 256";
  if (s.sumCols != 0 && (s.sumCols != 64 || s.tall))
    return "sum_cols must be 0, or without tall 64";
  if (s.listed ? op.getMask().empty() : !lw::probesOf(op).empty())
    return "tile_lists needs a mask, and one that reads tensors needs it";
  return "";
}

} // namespace

} // namespace lanewise::backward

namespace lanewise {

LogicalResult lw::AttentionBackwardOp::schedule(Scheduler &scheduler) {
  using namespace backward;
  const Target &target = scheduler.target;
  if (failed(scheduler.allow<Schedule>()) || failed(scheduler.requireMatmul(getDtype())))
    return failure();
  if (!(*this)->hasAttr(transposedAttr) ||
      getScore().empty() == (*this)->hasAttr(differentiatedAttr))
    return emitOpError("needs -lw-differentiate and -lw-transpose-mods first");
  const Operands tensors(*this, target, /*transposed=*/false);
  const auto sketch = [&](KernelBuilder &k, const Schedule &s) {
    k.setThreads(s.threads(target));
    if (target.lanes > 1) // A lone thread's tiles lie in its scratch, which has room for any.
      buildStrips(k, Plan(*this, s, k.target));
    return 0;
  };
  const auto offer = [&](Schedule like) {
    const bool wide = target.lanes > 1 && std::max(tensors.depth, tensors.width) > widestSums;
    List list;
    for (const int valueCols : wide ? std::vector{widestSums, 128} : std::vector{0}) {
      like.valueCols = tensors.width > valueCols ? valueCols : 0;
      llvm::append_range(list, candidatesLike(like, *this, tensors, scheduler));
    }
    const FailureOr<Schedule> best = scheduler.choose<Schedule>(
        list, [&](const Schedule &s) { return faultOf(s, *this, target); }, sketch);
    if (succeeded(best))
      scheduler.add(*best);
    return succeeded(best);
  };
  Schedule s;
  const bool isFallback = (*this)->hasAttr(fallbackAttr);
  s.name = isFallback ? "backward_wide" : "backward";
  if (const auto assumed = (*this)->getAttrOfType<StringAttr>(assumesAttr))
    s.guard.require(Condition(assumed.str()), "the mods' integers fit 32 bits");
  s.listed = wantsLists(*this);
  s.staging = 1;
  Schedule aligned = s;
  const bool hasBias = target.tma && !isFallback && scheduler.forcedOr("aux_boxes", 1) &&
                       stageBias(*this, aligned, tensors);
  return success((!hasBias || offer(aligned)) && offer(s));
}

} // namespace lanewise
