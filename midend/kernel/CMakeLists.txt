deploy_tablegen(deploy-kernel-generated Kernel.td
  "KernelDialect.h.inc -gen-dialect-decls" "KernelDialect.cpp.inc -gen-dialect-defs"
  "KernelEnums.h.inc -gen-enum-decls" "KernelEnums.cpp.inc -gen-enum-defs"
  "KernelOps.h.inc -gen-op-decls" "KernelOps.cpp.inc -gen-op-defs")

# It converts every weight.
set_source_files_properties(Panels.cpp PROPERTIES COMPILE_OPTIONS -O3)

deploy_library(deploy-kernel MLIR
  SOURCES
    Arithmetic.cpp Body.cpp Codes.cpp ExpandMath.cpp Functions.cpp Kernel.cpp MapCost.cpp
    Panels.cpp Precision.cpp Quantization.cpp Range.cpp Simplify.cpp
  LINK
    MLIRArithDialect MLIRDialectUtils MLIRMathDialect MLIRMathTransforms MLIRPass MLIRTransforms
  DEPENDS deploy-kernel-generated)
