// deploy-opt: runs any of the compiler's passes on IR in text form.

#include "compiler/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  deploy::registerDialects(registry);
  deploy::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs passes of deploy-compile on IR\n", registry));
}
