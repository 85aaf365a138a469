// Runs any of Lanewise's passes on a .mlir file, with mlir-opt's flags.
#include "compiler/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  lanewise::registerDialects(registry);
  lanewise::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Lanewise pass driver\n", registry));
}
