// A user's statement of an operation. Nothing here needs LLVM, so a cache hit never starts it.
#pragma once

#include "runtime/Artifact/Artifact.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise {

/// A size, stride or offset: exactly `value`, or some unknown multiple of it ("?" is one of 1).
struct Extent {
  int64_t value = 1;
  bool exact = false;
};

struct AuxSpec {
  DType dtype = DType::F32;
  std::vector<Extent> shape;
  std::optional<std::vector<Extent>> strides; ///< Row-major and dense when absent.
  Extent offset{0, true};                     ///< Elements past an aligned address.
  bool strict = false;                        ///< Indexed by PyTorch's rules: no axis broadcasts.
};

enum class Op { Attention, Append, Merge, StateUpdate, SparseMla, SparseMlaPlan };

enum class Layout { Bhsd, Bshd, Packed };

/// Which two columns rotate together: neighbours, or one from each half of the rotated columns.
enum class Rotary { None, Interleaved, Halves };

enum class Algorithm { Auto, Simple, Vertical, Horizontal };

/// The keys that only a state update has.
struct StateSpec {
  int dim = 0;
  int dstate = 0;
  DType stateDType = DType::BF16;  ///< Of `state` and the intermediate states.
  DType weightDType = DType::BF16; ///< Of `dt`.
  DType aDType = DType::F32;
  /// Each is absent where it is the spec's `dtype`.
  std::optional<DType> bDType, cDType, zDType;
  /// Each is absent where it is `weightDType`.
  std::optional<DType> dDType, dtBiasDType;
  bool dtSoftplus = false;
  int tokens = 1; ///< T; with `cu_seqlens`, the most that a row has.
  int philoxRounds = 10;
  Algorithm algorithm = Algorithm::Auto;
  std::string dtMod, gateMod; ///< Empty when absent.
};

enum class MlaLayout { Bsnd, Tnd, PaBbnd };

/// The keys that only a sparse MLA and its plan have.
struct MlaSpec {
  MlaLayout layoutQ = MlaLayout::Bsnd, layoutKv = MlaLayout::Bsnd;
  int cmpRatio = 1;
  int oriMaskMode = 4, cmpMaskMode = 3;
  int oriWinLeft = -1, oriWinRight = -1;
};

/// A field whose key `op` does not take keeps its default.
struct Spec {
  std::string origin; ///< The name that errors start with; no part of the key.
  Op op = Op::Attention;
  DType dtype = DType::BF16;
  DType kvDType = DType::BF16; ///< Of `k` and `v`: `dtype`, or F8E4M3.
  int headDim = 0;
  int vHeadDim = 0; ///< `headDim` unless the spec says otherwise.
  double scale = 0;
  Layout layout = Layout::Bhsd;
  std::optional<int> pageSize;
  Rotary rotary = Rotary::None;
  bool causal = false;
  std::optional<int64_t> windowLeft, windowRight;
  /// The scalars that give the scale and a window's sides at launch; empty for a stated number.
  std::string scaleScalar, leftScalar, rightScalar;
  std::string maskMod, scoreMod; ///< Empty when absent.
  StateSpec state;
  MlaSpec mla;
  std::map<std::string, AuxSpec> aux;
  std::map<std::string, Number> scalars;
  std::map<std::string, int64_t> example; ///< Shapes for random inputs; no part of the key.
};

/// The spelling in specs.
std::string_view nameOf(Op op);

/// Parses and checks a JSON spec, its mods included, and fills in the defaults. Throws Error.
Spec parseSpec(std::string_view json, std::string_view origin);

/// One text for all specs that state the same operation, whatever their key order or defaults.
std::string normalise(const Spec &spec);

} // namespace lanewise
