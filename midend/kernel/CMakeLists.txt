deploy_tablegen(deploy-kernel-generated Kernel.td
  "KernelDialect.h.inc -gen-dialect-decls" "KernelDialect.cpp.inc -gen-dialect-defs"
  "KernelEnums.h.inc -gen-enum-decls" "KernelEnums.cpp.inc -gen-enum-defs"
  "KernelOps.h.inc -gen-op-decls" "KernelOps.cpp.inc -gen-op-defs")

deploy_library(deploy-kernel MLIR
  SOURCES Body.cpp Kernel.cpp Panels.cpp
  LINK MLIRArithDialect MLIRMathDialect
  DEPENDS deploy-kernel-generated)
