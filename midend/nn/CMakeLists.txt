deploy_tablegen(deploy-nn-generated NnOps.td
  "NnDialect.h.inc -gen-dialect-decls" "NnDialect.cpp.inc -gen-dialect-defs"
  "NnEnums.h.inc -gen-enum-decls" "NnEnums.cpp.inc -gen-enum-defs"
  "NnOps.h.inc -gen-op-decls" "NnOps.cpp.inc -gen-op-defs")
deploy_tablegen(deploy-nn-passes-generated Passes.td "Passes.h.inc -gen-pass-decls -name Nn")

deploy_library(deploy-nn MLIR
  SOURCES Builder.cpp Codes.cpp Constants.cpp Decompose.cpp Evaluate.cpp FoldConstants.cpp Folding.cpp
          NanFlow.cpp NnOps.cpp Passes.cpp Recognize.cpp Recurrence.cpp Scalar.cpp ScalarProgram.cpp
          Scales.cpp SpaceToDepth.cpp
  LINK MLIRArithDialect MLIRDialectUtils MLIRFuncDialect MLIRIR MLIRMathDialect MLIRTransforms
  DEPENDS deploy-nn-generated deploy-nn-passes-generated)
