#include "templates/Attention/Faults.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace lanewise {
namespace {

std::string faultOfFp8(const TileSchedule &s, lw::AttentionOp op, const Operands &tensors) {
  if (const std::optional<uint32_t> block = op.getScaleBlock(); block && *block % s.cols != 0)
    return "cols must divide scale_block";
  if (!tile::isE4m3(tensors.operand))
    return s.transposers == 0 && s.slices == 1 ? "" : "transposers and slices are for FP8 matmuls";
  if (s.slices != 1 && (s.slices != 2 || tensors.slices % 2 != 0))
    return "slices must be 1, or 2 where V has an even number";
  if (s.cols % 32 != 0 || s.swap || s.overlap)
    return "FP8 matmuls need cols to be a multiple of 32, and no swap or overlap";
  if ((s.transposers != 32 && s.transposers != 64) || s.loaders + s.transposers > 128)
    return "transposers must be 32 or 64, and with the loaders at most 128";
  return "";
}

} // namespace

std::string faultOf(const TileSchedule &s, lw::AttentionOp op, const Operands &tensors,
                    const Target &target) {
  const int maxRows = target.lanes == 1 ? 512 : s.tall ? 256 : 192;
  if (s.tall && (!target.tall || tile::isE4m3(tensors.operand)))
    return "tall needs 16-bit matmuls by mma.sync";
  if (s.swap && (s.name != "narrow" || s.overlap))
    return "swap is for the narrow variant, without overlap";
  if (s.swap && ((s.rows != 8 && s.rows != 16) || s.cols % target.groupRows != 0))
    return formatv("with swap, rows must be 8 or 16, and cols a multiple of {0}", target.groupRows);
  if (!s.swap && (s.rows < 1 || s.rows > maxRows || s.rows % s.on(target).groupRows != 0))
    return formatv("rows must be a multiple of {0} up to {1}", s.on(target).groupRows, maxRows);
  if (s.cols < 1 || s.cols > 256 || s.cols % 16 != 0)
    return "cols must be a multiple of 16 up to 256";
  if (std::min({s.stages, s.queryStages, s.auxStages}) < 1 || std::max(s.stages, s.auxStages) > 8 ||
      s.queryStages > 2)
    return "stages and aux_stages must be from 1 to 8, and query_stages 1 or 2";
  if (s.isSelfFed(target) && !target.tma) {
    if (s.stages < 2 || s.listed || !s.staged.empty() || s.transposers > 0)
      return "loaders may be 0 only with 2 stages or more, and with no tile_lists, no aux loads as "
             "tiles and no FP8 matmuls";
  } else if (target.roles ? s.loaders != 32 && s.loaders != 64 && s.loaders != 128
                          : s.loaders != 0) {
    return target.roles ? "loaders must be 32, 64 or 128, or without TMA 0"
                        : "loaders must be 0 on this target";
  }
  if ((s.overlap || s.pingPong) && !target.asyncMatmul)
    return "overlap and baton need a target whose matmul is asynchronous";
  if (s.pingPong && (!(s.overlap || tile::isE4m3(tensors.operand)) || s.rows == target.groupRows))
    return "baton needs overlap or FP8, and rows for two groups or more";
  if (s.listed && (s.swap || op.getMask().empty()))
    return "tile_lists needs a mask, and no swap";
  if (s.ramp && (!target.roles || s.swap))
    return "ramp needs an NVIDIA target, and no swap";
  const bool needsPlan = tensors.geometry.packed() || tensors.geometry.paged() || !s.isPrefill();
  if (s.waves > 64 || (!s.planned() && needsPlan))
    return "waves must be from 1 to 64, or 0 for dense prefill";
  return faultOfFp8(s, op, tensors);
}

} // namespace lanewise
