// Random mods, and a way to run them before and after a pass.
#pragma once

#include "compiler/Analysis/Interpreter.h"
#include "compiler/Frontend/Spec.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <array>
#include <random>
#include <string>

namespace lanewise::test {

/// A spec with `keys` added. It declares the scalars `n` (5) and `x` (0.5), the vectors `bytes`
/// (u8), `ints` (i32), `longs` (i64) and `flags` (bool), and `table` (f32, ? by 4096).
Spec specWith(const std::string &keys);
inline Spec maskSpec(const std::string &mod) { return specWith(R"("mask_mod": ")" + mod + '"'); }
inline Spec scoreSpec(const std::string &mod) { return specWith(R"("score_mod": ")" + mod + '"'); }

/// A spec's module after a pipeline such as "lw-mask-bounds,lw-narrow-mods".
class Module {
public:
  Module(const Spec &spec, const std::string &pipeline);
  lw::Attends op() { return *module->getOps<lw::Attends>().begin(); }

private:
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

/// What a mod sees at one position. Tensors hold values made from a hash of the indices.
struct Position {
  std::array<int64_t, lw::Score> names{};
  int64_t n = 5;
  float x = 0.5F;

  Datum read(mlir::Operation *load, llvm::ArrayRef<int64_t> indices) const;
  /// The value of a mask or score region; the score is 1.
  Datum evaluate(mlir::Region &mod) const;
};

struct Answer {
  bool may, must;

  bool operator==(const Answer &) const = default;
};

/// Runs `bounds` on the box from `lo` to `hi`. Throws if an op is undefined there.
Answer bound(mlir::Region &bounds, const Position &lo, const Position &hi);

class Random {
public:
  explicit Random(unsigned seed) : engine(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine() % limit); }
  template <typename T> T pick(std::initializer_list<T> all) {
    return all.begin()[below(static_cast<int64_t>(all.size()))];
  }

  /// Expressions at most `depth` operators deep. An index has only `+ - * // %`.
  std::string index(int depth);
  std::string integer(int depth);
  std::string real(int depth);
  std::string boolean(int depth);

  /// Often at the ends of each range. Each name can grow by 1024 and stay legal.
  Position position();

private:
  std::string text(std::initializer_list<const char *> all) { return pick(all); }
  /// Replaces each of `N I R B` in `form` with an index, an integer, a real or a boolean.
  std::string expand(const std::string &form, int depth);

  std::mt19937_64 engine;
};

} // namespace lanewise::test
