// The interpreter's state, and what a maker's instruction set plugs into it.
#pragma once

#include "runtime/Artifact/Artifact.h"
#include "tests/simulator/Fault.h"
#include "tests/simulator/GlobalMemory.h"
#include "tests/simulator/Numbers.h"
#include "tests/simulator/SharedMemory.h"

#include <functional>
#include <map>
#include <memory>

namespace lanewise::simulator {

struct Block;
struct Instruction;
struct Warp;

enum class Step {
  Next,
  Yield,  ///< Done, and another warp may now be able to run.
  Blocked ///< To be tried again.
};

using Semantics = std::function<Step(Warp &)>;
/// By an op's name, what makes its semantics from its types and attributes.
using Decoders = std::map<std::string, std::function<Semantics(const Op &)>, std::less<>>;

/// Operands and results are registers: one for a scalar, and one for each element of a vector.
struct Instruction {
  const Op *op = nullptr;
  Semantics run;
  std::vector<int> in, out;
  std::vector<int> settled; ///< The operands that must not be promises.
};

/// An f32 register with this bit holds no number, but stands for one that is still being computed.
constexpr Bits promise = Bits{1} << 63;

/// A maker's part of a block: barriers and asynchronous work.
class Units {
public:
  virtual ~Units() = default;
  /// Completes what may outlast the block. Faults if it may not end now.
  virtual void finish() const = 0;
};

struct InstructionSet {
  int lanes = 0;
  int sharedBytes = 0; ///< The most that a block can have.
  Decoders decoders;
  std::vector<std::string> takePromises; ///< The names of the ops that may be given promises.
  std::function<std::unique_ptr<Units>(const Block &)> makeUnits;
};

/// A TensorMap with its formulas evaluated. The first stride is the element's size.
struct BoundMap {
  uint64_t address = 0;
  std::vector<int64_t> sizes, byteStrides, box;
  DType dtype = DType::U8;
};

/// One launch of one kernel.
struct Grid {
  GlobalMemory &memory;
  int blocks = 0, threads = 0, sharedBytes = 0;
  bool early = false;          ///< It may start while the previous kernel runs.
  std::vector<Bits> arguments; ///< That of a map is its place in `maps`.
  std::vector<BoundMap> maps;
};

/// Its lanes run in step. At a branch each side runs in turn, with the other's lanes masked off.
struct Warp {
  /// The lanes of the running instruction's operand or result. A result is a fresh register, so
  /// an instruction may write its masked lanes too.
  [[nodiscard]] const Bits *in(size_t i) const { return &registers[current->in[i] * lanes]; }
  [[nodiscard]] Bits *out(size_t i) { return &registers[current->out[i] * lanes]; }

  [[nodiscard]] bool isActive(int lane) const { return (active >> lane & 1) != 0; }
  [[nodiscard]] int thread(int lane) const { return index * lanes + lane; }

  template <class Visit> void forActive(const Visit &visit) const {
    for (Bits rest = active; rest != 0; rest &= rest - 1)
      visit(std::countr_zero(rest));
  }

  /// Sets the first result.
  template <class Compute> Step fill(const Compute &compute) {
    Bits *result = out(0);
    for (int lane = 0, count = lanes; lane < count; ++lane)
      result[lane] = compute(lane);
    return Step::Next;
  }

  /// The lanes that are active and in which the operand is true.
  [[nodiscard]] Bits ballot(size_t operand) const;
  void requireConverged() const;
  /// An operand that must be the same in all active lanes.
  [[nodiscard]] Bits uniform(size_t operand) const;

  /// Lays a lane's operands from `first` on side by side, `bytes` each; returns their size in all.
  size_t gather(int lane, size_t first, size_t bytes, std::span<std::byte> to) const;
  /// The reverse, into all the results.
  void scatter(int lane, size_t bytes, const std::byte *from);

  struct Branch {
    Bits entered = 0, otherwise = 0;
  };

  Block &block;
  int index = 0, lanes = 0;
  Bits active = 0;
  std::vector<Bits> registers;
  std::vector<Branch> branches;
  size_t next = 0;
  bool ended = false;
  const Instruction *current = nullptr;
  std::string *waitsFor = nullptr; ///< If set, an instruction that blocks says here on what.
};

struct Block {
  const Grid &grid;
  int index = 0;
  SharedMemory shared;
  std::vector<Warp> warps;
  std::unique_ptr<Units> units;
  bool early = grid.early;   ///< Until one of its warps has waited for the previous kernel.
  bool awaitsOthers = false; ///< Set by an instruction that blocks until another block acts.
};

inline bool addressesShared(const Op &op) { return op.operands[0].type.bits == 32; }

/// For an op that has no attributes to decode.
inline auto always(Semantics semantics) {
  return [semantics = std::move(semantics)](const Op &) { return semantics; };
}

/// Semantics that do `visit(warp, lane)` in each active lane.
template <class Visit> Semantics eachThread(Visit visit, Step then = Step::Next) {
  return [=](Warp &warp) {
    warp.forActive([&](int lane) { visit(warp, lane); });
    return then;
  };
}

/// The ops of every maker: `arith` and `math`; `vector`, constants and `tile`.
void addArithmetic(Decoders &decoders);
void addDataOps(Decoders &decoders);
/// The ops that each maker's dialect has under the same names: loads, stores and the thread's id.
void addThreadOps(Decoders &decoders, const std::string &dialect);

} // namespace lanewise::simulator
