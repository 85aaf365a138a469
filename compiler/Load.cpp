#include "compiler/Load.h"

#include "compiler/Diagnostics.h"
#include "compiler/Frontend/Import.h"
#include "dialects/Lw/Masks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr size_t maxTextBytes = size_t{1} << 20;
constexpr int maxNesting = 64;
constexpr StringLiteral oneOperation = "one operation such as lw.attention";

/// How deep brackets go outside strings and comments. MLIR's parser recurses as deep.
int nestingOf(StringRef text) {
  int depth = 0;
  int deepest = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const StringRef rest = text.substr(i);
    if (rest.starts_with(inString ? "\\" : "->"))
      ++i;
    else if (rest[0] == '"')
      inString = !inString;
    else if (inString)
      continue;
    else if (rest.starts_with("//"))
      i += std::min(rest.find('\n'), rest.size());
    else if (StringRef("([{<").contains(rest[0]))
      deepest = std::max(deepest, ++depth);
    else if (StringRef(")]}>").contains(rest[0]))
      depth = std::max(depth - 1, 0);
  }
  return deepest;
}

void checkLimits(const MlirText &source) {
  if (source.text.size() > maxTextBytes)
    throw badInput(source.origin + ": the text is longer than " + std::to_string(maxTextBytes) +
                   " bytes");
  if (source.text.starts_with("ML\xefR") || source.text.find('\0') != std::string::npos)
    throw badInput(source.origin + ": expected MLIR's textual form, but found binary data");
  if (nestingOf(source.text) > maxNesting)
    throw badInput(source.origin + ": brackets nest more than " + std::to_string(maxNesting) +
                   " deep");
}

/// The passes write these ops into mods behind guards, so the verifier has to let them through.
LogicalResult checkUnguarded(Operation *op) {
  if (isa<arith::RemFOp>(op))
    return op->emitOpError("is not allowed in a mod; write it with math.floor");
  if (isa<lw::LaunchValueOp, lw::AssumeNarrowOp>(op))
    return op->emitOpError("is not allowed in a mod; only a pass can prove what it assumes");
  for (const StringRef name : {lw::transposedAttr, lw::differentiatedAttr, lw::derivativeAttr})
    if (op->hasAttr(name))
      return op->emitOpError("has ") << name << ", which only a pass may write";
  APInt divisor;
  if (!isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::CeilDivSIOp,
           arith::CeilDivUIOp, arith::FloorDivSIOp>(op) ||
      (matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) && divisor.isStrictlyPositive()))
    return success();
  return op->emitOpError("can trap unless its divisor is a positive constant; use lw.floor_div or "
                         "lw.mod");
}

LogicalResult checkContents(ModuleOp module) {
  if (module.walk([](Operation *op) { return WalkResult(checkUnguarded(op)); }).wasInterrupted())
    return failure();
  Operation *launched = nullptr, *declaration = nullptr;
  for (Operation &op : *module.getBody()) {
    if (isa<lw::AuxOp, lw::ScalarOp>(op))
      declaration = &op;
    else if (!isa<lw::Launched>(op))
      return op.emitOpError("cannot stand here: expected lw.aux, lw.scalar or ") << oneOperation;
    else if (std::exchange(launched, &op))
      return op.emitError("expected ") << oneOperation << ", but this is a second";
  }
  if (!launched)
    return module.emitError("expected ") << oneOperation << ", but found none";
  if (declaration && !cast<lw::Launched>(launched).getMods())
    return declaration->emitOpError("cannot stand beside ")
           << launched->getName() << ", which has no mods";
  return success();
}

OwningOpRef<ModuleOp> parse(MLIRContext &context, const MlirText &source) {
  checkLimits(source);
  loadOps(context);
  Diagnostics diagnostics(context, source.origin);
  auto module = parseSourceString<ModuleOp>(source.text, ParserConfig(&context), source.origin);
  diagnostics.check(module ? checkContents(*module) : failure(), Error::Kind::BadInput);
  return module;
}

} // namespace

const std::string &originOf(const Source &source) {
  return std::visit([](const auto &held) -> const std::string & { return held.origin; }, source);
}

OwningOpRef<ModuleOp> loadSource(MLIRContext &context, const Source &source) {
  if (const auto *spec = std::get_if<Spec>(&source))
    return importSpec(context, *spec);
  return parse(context, std::get<MlirText>(source));
}

} // namespace lanewise
