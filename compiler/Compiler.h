// The compiler's entry points. Nothing here needs LLVM's headers. All throw Error.
#pragma once

#include "compiler/Frontend/Spec.h"
#include "runtime/Artifact/Artifact.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

namespace lanewise {

struct Target;

/// A module in the lw dialect's textual form.
struct MlirText {
  std::string origin;
  std::string text;
};

using Source = std::variant<Spec, MlirText>;

struct CompileOptions {
  std::string target = "cpu";
  /// Overrides of the schedule rules, by the name of a field of `lw.schedule`.
  std::map<std::string, int64_t> schedule;
};

/// After `Thread` a kernel is what one thread runs, in MLIR's generic form.
enum class Stage { Mlir, Tile, Thread, Llvm, Asm };

/// With a `stop`, from Thread on, each kernel's `code` is that stage's text.
Artifact compile(const Source &source, const CompileOptions &options,
                 std::optional<Stage> stop = std::nullopt);

/// The text of every variant's kernels after `stage`.
std::string emit(const Source &source, const CompileOptions &options, Stage stage);

/// Compiles the text of a module of variants, as `--emit tile` prints it. With a `stop`, from
/// Thread on, each kernel's `code` is that stage's text. Throws Error.
std::vector<Variant> compileTileText(const std::string &text, const Target &target,
                                     std::optional<Stage> stop = std::nullopt);

/// The architecture with the CPU features that its code may use: a part of a kernel's key.
std::string architectureOf(const std::string &target);

/// What would assemble the target's kernels, for people. It may run programs to ask them.
std::string describeAssembler(const std::string &target);

/// The compiler's build id and the assembler's version: what the cache adds to a kernel's key.
std::string toolchainOf(const std::string &target);

} // namespace lanewise
