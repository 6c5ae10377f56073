deploy_tablegen(deploy-array-generated ArrayOps.td
  "ArrayDialect.h.inc -gen-dialect-decls" "ArrayDialect.cpp.inc -gen-dialect-defs"
  "ArrayEnums.h.inc -gen-enum-decls" "ArrayEnums.cpp.inc -gen-enum-defs"
  "ArrayAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=array"
  "ArrayAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=array"
  "ArrayOps.h.inc -gen-op-decls" "ArrayOps.cpp.inc -gen-op-defs")

deploy_library(deploy-array MLIR
  SOURCES ArrayAttrs.cpp ArrayOps.cpp Lineage.cpp Target.cpp
  LINK deploy-kernel deploy-xdna-array
  DEPENDS deploy-array-generated)
