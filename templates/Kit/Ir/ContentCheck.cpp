#include "templates/Kit/Ir/ContentCheck.h"

#include "runtime/Artifact/FaultReport.h"

#include "llvm/Support/Endian.h"

namespace lanewise {

void ContentCheck::addKernel(mlir::ModuleOp variant, const Target &target, const Formula &rows,
                             llvm::function_ref<void(ContentCheck &, const Val &)> body,
                             llvm::StringRef name) {
  if (!target.synchronous)
    return;
  KernelBuilder k(variant, (name + "_" + variant.getName().value_or("")).str(), target, 1,
                  "(" + rows + ") > 0");
  variant.getBody()->back().moveBefore(variant.getBody(), variant.getBody()->begin());
  ContentCheck check(k);
  check.reports = true;
  Var row = k.i32(0);
  k.loop([&] { return (row < k.intArgument(rows)) & check.passes(); },
         [&] {
           body(check, row);
           row = row + 1;
         });
}

void ContentCheck::require(const Val &holds, const llvm::Twine &message,
                           llvm::ArrayRef<Val> numbers) {
  if (reports)
    k.when(passed & (!holds), [&] { report(message.str(), numbers); });
  passed = passed & holds;
}

void ContentCheck::report(std::string message, llvm::ArrayRef<Val> numbers) {
  constexpr size_t word = sizeof(int64_t);
  const Val fault = k.wideArgument("fault");
  for (const auto &[i, number] : llvm::enumerate(numbers.take_front(FaultReport().numbers.size())))
    k.write(fault + (offsetof(FaultReport, numbers) + i * word), number.i64());
  message.resize(std::min(llvm::alignTo(message.size(), word), sizeof(FaultReport::text) - word));
  for (size_t at = 0; at < message.size(); at += word)
    k.write(fault + (offsetof(FaultReport, text) + at),
            k.i64(static_cast<int64_t>(llvm::support::endian::read64le(&message[at]))));
}

} // namespace lanewise
