deploy_tablegen(deploy-aie2p-generated Aie2p.td
  "Aie2pDialect.h.inc -gen-dialect-decls" "Aie2pDialect.cpp.inc -gen-dialect-defs"
  "Aie2pTypes.h.inc -gen-typedef-decls" "Aie2pTypes.cpp.inc -gen-typedef-defs"
  "Aie2pOps.h.inc -gen-op-decls" "Aie2pOps.cpp.inc -gen-op-defs")

deploy_library(deploy-aie2p MLIR
  SOURCES Builder.cpp Dialect.cpp Signature.cpp
  LINK deploy-isa MLIRIR MLIRPass MLIRSideEffectInterfaces
  DEPENDS deploy-aie2p-generated)
