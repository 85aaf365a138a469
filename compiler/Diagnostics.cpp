#include "compiler/Diagnostics.h"

using namespace mlir;

namespace lanewise {
namespace {

std::string prefixOf(Location location, const std::string &origin) {
  std::string start = origin.empty() ? "" : origin + ": ";
  const auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place || place.getLine() == 0)
    return start;
  const std::string file = place.getFilename().str();
  return (file == origin ? "" : start) + file + ":" + std::to_string(place.getLine()) + ":" +
         std::to_string(place.getColumn()) + ": ";
}

} // namespace

Diagnostics::Diagnostics(MLIRContext &context, std::string origin)
    : origin(std::move(origin)), handler(&context, [this](Diagnostic &diagnostic) {
        keep(diagnostic);
        return success();
      }) {
  context.printOpOnDiagnostic(false);
}

void Diagnostics::keep(const Diagnostic &diagnostic) {
  if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
    return;
  const std::scoped_lock lock(mutex);
  firstErrors.try_emplace(std::this_thread::get_id(),
                          prefixOf(diagnostic.getLocation(), origin) + diagnostic.str());
}

void Diagnostics::check(LogicalResult result, Error::Kind kind) {
  if (succeeded(result))
    return;
  const std::scoped_lock lock(mutex);
  const auto found = firstErrors.find(std::this_thread::get_id());
  throw Error(kind, found == firstErrors.end() ? "a pass failed" : found->second);
}

} // namespace lanewise
