// What the compiler hands the runtime: code, and in plain data all that is needed to launch it.
#pragma once

#include "runtime/Artifact/DType.h"
#include "runtime/Artifact/Request.h"

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace lanewise {

/// A 64-bit integer expression over one launch's arguments, in C's syntax:
///
///     ceildiv(q.size[2], 128) * q.size[1] > cores ? cores : 1
///
/// Operators: `+ - * / % < <= > >= == != && || ! ?:`; `/` and `%` by zero give 0.
/// Functions: `min`, `max`, `ceildiv`; and `fmul` and `fdiv`, which take and give float32 bits.
/// A `#` starts a comment, in which a guard says in words when it holds.
/// Of a tensor T: `T.size[i]`, `T.stride[i]` (in elements; 0 on an axis of size 1), `T.address`,
/// `T.bytes` (of an element), `T.rank` (as given), `T.given`. All are 0 for an optional tensor that
/// was left out. Of a scalar S: `S.value`, which for a float is its 32 bits, and a float's
/// `S.wide`, its 64 bits as a double. Of the launch: `cores` (multiprocessors or threads),
/// `workspace` (an address), `fault` (the address of a FaultReport).
using Formula = std::string;

struct TensorParam {
  std::string name;
  DType dtype = DType::F32;
  int rank = 0;
  bool optional = false;
  bool written = false;
  /// The inputs that a written tensor may be exactly: the same address, shape and strides.
  std::vector<std::string> inPlaceOf;
  /// For each lesser rank that a caller may give, the axes that it lacks, in rising order. Formulas
  /// see all `rank` axes, and a size of 1 on those.
  std::vector<std::vector<int>> lackedAxes;
  bool mayBeI64 = false; ///< Besides `dtype`, which is then I32.
};

using Number = std::variant<int64_t, double>;

struct ScalarParam {
  std::string name;
  Number fallback; ///< Gives the scalar its type too.
};

/// Something the kernels assume. `message` follows the subject's name in the error.
struct Check {
  std::string subject; ///< A tensor or a scalar.
  Formula holds;
  std::string message;
};

struct Signature {
  std::vector<TensorParam> tensors;
  std::vector<ScalarParam> scalars;
  std::vector<Check> checks;
};

/// A copy engine's view of a tensor, innermost axis first. Boxes land with the 128-byte swizzle,
/// and with zeros outside the tensor. A kernel makes no copy from a map that has a size of 0.
struct TensorMap {
  DType dtype = DType::BF16;
  Formula address;
  std::vector<Formula> sizes;
  std::vector<Formula> byteStrides; ///< Of every axis but the first.
  std::vector<Formula> box;
};

/// An integer, address or float: the low bytes of a formula's value.
struct WordArg {
  Formula value;
};

using KernelArg = std::variant<WordArg, TensorMap>;

enum class CodeFormat {
  Cubin,
  Ptx, ///< Left for the driver to assemble, where the compiler found no ptxas.
  /// A relocatable ELF object. Its entry is
  /// `void(const uint64_t *args, int32_t block, int32_t blocks, void *scratch)`, called once for
  /// each block, with `sharedBytes` of 64-byte-aligned scratch that no other running block uses.
  HostObject,
  /// A shared ELF object for AMD's HSA loader, whose descriptor asks for `sharedBytes` itself.
  AmdCodeObject
};

struct Kernel {
  std::string name; ///< The entry's symbol.
  CodeFormat format = CodeFormat::Cubin;
  std::string code;
  Formula grid; ///< Blocks, along x. The kernel is skipped when this is 0.
  int threads = 1;
  int sharedBytes = 0;
  std::vector<KernelArg> args;
  int registers = 0;       ///< As the assembler reported; 0 where it did not.
  int spillBytes = 0;      ///< Likewise.
  bool serialised = false; ///< The assembler could not leave its matmuls asynchronous.
  /// It waits by itself for the launch's previous kernel, so it may start before that is done.
  bool startsEarly = false;
  std::string ptx; ///< For a card or driver that refuses the cubin; empty if the target has none.
};

struct Variant {
  std::string name;
  std::string schedule; ///< One line for people: tile sizes, stages, roles.
  Formula guard = "1";
  Formula workspaceBytes = "0";
  std::vector<Kernel> kernels; ///< Launched in order.
};

struct Artifact {
  std::string target; ///< As "sm_90a", "gfx942" or "cpu".
  Signature signature;
  std::vector<Variant> variants; ///< The first whose guard holds runs.
  KernelRequest request;         ///< Kept by the cache, so that its kernels can be bundled.
};

} // namespace lanewise
