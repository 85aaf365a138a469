#include "dialects/Lw/Lw.h"
#include "templates/Ops.h"

namespace lanewise {

#define LANEWISE_OP(name)                                                                          \
  namespace lw {                                                                                   \
  void add_##name(mlir::Dialect &dialect);                                                         \
  }
#include "templates/Ops.def"

void registerOps(mlir::DialectRegistry &registry) {
  registry.insert<lw::LwDialect>();
  registry.addExtension(+[](mlir::MLIRContext *, lw::LwDialect *dialect) {
#define LANEWISE_OP(name) lw::add_##name(*dialect);
#include "templates/Ops.def"
  });
}

} // namespace lanewise
