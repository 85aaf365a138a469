#include "compiler/Frontend/Keys.h"
#include "compiler/Frontend/Ops/OpForm.h"

namespace lanewise::frontend {
namespace {

constexpr auto keys = std::to_array<std::string_view>({"op", "dtype", "head_dim", "example"});
constexpr auto exampleSizes = std::to_array<std::string_view>({"batch", "q_heads", "q_len"});

void read(const JsonField &root, Spec &spec) {
  readRows(root, spec);
  readExample(root, exampleSizes, spec);
}

} // namespace

constexpr OpForm mergeForm{Op::Merge, "merge", keys, read, writeRows};

} // namespace lanewise::frontend
