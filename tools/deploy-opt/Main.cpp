// deploy-opt: runs any of the compiler's passes on IR in text form.

#include "backend/aie2p/Passes.h"
#include "midend/Passes.h"
#include "midend/kernel/Kernel.h"
#include "midend/kernel/Passes.h"
#include "midend/nn/NnOps.h"
#include "midend/nn/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<mlir::arith::ArithDialect, mlir::func::FuncDialect, mlir::math::MathDialect>();
  registry.insert<deploy::aie2p::Aie2pDialect>();
  registry.insert<deploy::array::ArrayDialect>();
  registry.insert<deploy::kernel::KernelDialect>();
  registry.insert<deploy::nn::NnDialect>();

  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerPass(deploy::kernel::createExpandMathPass);
  deploy::aie2p::registerAie2pPasses();
  deploy::array::registerArrayPasses();
  deploy::nn::registerNnPasses();

  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs passes of deploy-compile on IR\n", registry));
}
