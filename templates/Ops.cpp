#include "templates/Ops.h"

namespace lanewise {

#define LANEWISE_OP(name)                                                                          \
  namespace ops::name {                                                                            \
  extern const OpForm form;                                                                        \
  }
#include "templates/Ops.def"

std::span<const OpForm *const> allOps() {
  static constexpr std::array forms = {
#define LANEWISE_OP(name) &ops::name::form,
#include "templates/Ops.def"
  };
  return forms;
}

} // namespace lanewise
