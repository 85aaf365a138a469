// Mistakes that only a tensor's contents reveal, such as a page outside the cache.
//
// An op states its requirements of a batch row once, on a ContentCheck. A synchronous target
// applies them to every row in a kernel of its own, and fails the launch before anything is
// written. On any other, the op's kernel asks `passes`, gives NaN in that row and stores nothing.
#pragma once

#include "templates/Kit/Ir/KernelBuilder.h"

namespace lanewise {

class ContentCheck {
public:
  /// One that only keeps count, for `passes`.
  explicit ContentCheck(KernelBuilder &k) : k(k), passed(k.flag(true)) {}

  /// On a synchronous target, puts a kernel before the others of `variant`. It calls `body` for
  /// each of `rows`, until a requirement fails. A variant's second such kernel needs a `name`.
  static void addKernel(mlir::ModuleOp variant, const Target &target, const Formula &rows,
                        llvm::function_ref<void(ContentCheck &, const Val &row)> body,
                        llvm::StringRef name = "check");

  /// `message` is the whole error, as in "tensor 'kv_lens' must be ..., but entry {} is {}". Each
  /// `{}` stands for the next of up to four integers.
  void require(const Val &holds, const llvm::Twine &message, llvm::ArrayRef<Val> numbers);
  /// Whether every requirement so far holds, in this thread.
  Val passes() const { return passed; }

  KernelBuilder &k;

private:
  void report(std::string message, llvm::ArrayRef<Val> numbers);

  Var passed;
  bool reports = false;
};

} // namespace lanewise
