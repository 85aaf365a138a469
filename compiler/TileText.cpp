#include "compiler/TileText.h"

#include "compiler/Lower.h"
#include "compiler/Registration.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace lanewise {

std::vector<Variant> compileTileText(const std::string &text, const Target &target,
                                     std::optional<Stage> stop) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  Diagnostics diagnostics(context, "tiles");
  const auto module = parseSourceString<ModuleOp>(text, &context, "tiles");
  diagnostics.check(success(static_cast<bool>(module)), Error::Kind::BadInput);
  return lowerVariants(*module, *createBackend(target), diagnostics, stop);
}

} // namespace lanewise
