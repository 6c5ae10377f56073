deploy_tablegen(deploy-nn-generated NnOps.td
  "NnDialect.h.inc -gen-dialect-decls" "NnDialect.cpp.inc -gen-dialect-defs"
  "NnEnums.h.inc -gen-enum-decls" "NnEnums.cpp.inc -gen-enum-defs"
  "NnOps.h.inc -gen-op-decls" "NnOps.cpp.inc -gen-op-defs")

deploy_library(deploy-nn MLIR
  SOURCES Constants.cpp Folding.cpp NnOps.cpp
  LINK MLIRArithDialect MLIRDialectUtils MLIRFuncDialect MLIRIR MLIRMathDialect
  DEPENDS deploy-nn-generated)
