#include "compiler/Frontend/Mod.h"
#include "templates/Attention/Spec.h"
#include "templates/StateUpdate/Spec.h"
#include "tests/fuzz/Fuzzer.h"

using namespace lanewise;
using namespace lanewise::frontend;
using namespace lanewise::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static Spec spec{.origin = "fuzz",
                   .aux = {{"doc", {DType::I32, {{}}}}, {"bias", {DType::BF16, {{}, {64, true}}}}},
                   .scalars = {{"n", int64_t{3}}, {"gain", 0.5}}};
  for (const OpForm *op : {&ops::attention::form, &ops::state_update::form}) {
    spec.op = op;
    for (const lw::ModForm &form : op->mods->forms) {
      Mod mod;
      if (!accepts([&] { mod = parseMod(textOf(data, size), form, spec); }))
        continue;
      require(mod.result < mod.nodes.size(), "the result is a node");
      for (size_t id = 0; id < mod.nodes.size(); ++id)
        for (const NodeId operand : mod.nodes[id].operands)
          require(operand < id, "a node follows its operands");
    }
  }
  return 0;
}
