#pragma once

#include "runtime/Error.h"

#include "mlir/IR/Diagnostics.h"

#include <map>
#include <mutex>
#include <thread>

namespace lanewise {

/// Keeps a context's errors, so that they can be thrown once MLIR has returned. Each thread sees
/// only its own.
class Diagnostics {
public:
  /// `origin` starts the message of an error that is not located in a file of that name.
  Diagnostics(mlir::MLIRContext &context, std::string origin);

  /// Throws this thread's first error if `result` is a failure.
  void check(mlir::LogicalResult result, Error::Kind kind);

private:
  void keep(const mlir::Diagnostic &diagnostic);

  std::string origin;
  std::mutex mutex;
  std::map<std::thread::id, std::string> firstErrors;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace lanewise
