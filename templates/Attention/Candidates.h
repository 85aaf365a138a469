#pragma once

#include "compiler/Schedule/Overrides.h"
#include "templates/Kit/Schedules/TileSchedule.h"

namespace lanewise {

/// Overrides are of the prefill variants, or with one of these prefixes of that variant.
constexpr llvm::StringLiteral decodePrefix = "decode_";
constexpr llvm::StringLiteral narrowPrefix = "narrow_";

mlir::LogicalResult checkMatmulDtype(mlir::Operation *op, mlir::Type dtype, const Target &target);

/// The variants of `op`, in the order their guards are tried. Fails, with a diagnostic that names
/// the value, if the target cannot run the op or an override.
mlir::FailureOr<std::vector<TileSchedule>>
scheduleAttention(lw::AttentionOp op, const Target &target, const Overrides &overrides);

} // namespace lanewise
