deploy_tablegen(deploy-aie2p-generated Aie2p.td
  "Aie2pDialect.h.inc -gen-dialect-decls" "Aie2pDialect.cpp.inc -gen-dialect-defs"
  "Aie2pTypes.h.inc -gen-typedef-decls" "Aie2pTypes.cpp.inc -gen-typedef-defs"
  "Aie2pAttrs.h.inc -gen-attrdef-decls" "Aie2pAttrs.cpp.inc -gen-attrdef-defs"
  "Aie2pOps.h.inc -gen-op-decls" "Aie2pOps.cpp.inc -gen-op-defs")

deploy_tablegen(deploy-aie2p-passes-generated Passes.td "Passes.h.inc -gen-pass-decls -name Aie2p")

deploy_library(deploy-aie2p MLIR
  SOURCES
    Allocate.cpp Builder.cpp Coalesce.cpp Dependence.cpp Dialect.cpp Flatten.cpp Headroom.cpp
    IntervalBounds.cpp IntervalSearch.cpp KernelPressure.cpp Link.cpp ListScheduler.cpp
    Liveness.cpp LongLifetimes.cpp LoopGraph.cpp Machine.cpp ModuloScheduler.cpp Occupancy.cpp
    Passes.cpp Prepare.cpp Registers.cpp Schedule.cpp Signature.cpp Spill.cpp
  LINK deploy-isa deploy-support MLIRIR MLIRPass MLIRSideEffectInterfaces
  DEPENDS deploy-aie2p-generated deploy-aie2p-passes-generated)

# These search, use nothing of MLIR's, and repay a higher optimisation level than the passes have.
set_source_files_properties(
  Allocate.cpp IntervalSearch.cpp KernelPressure.cpp LoopGraph.cpp Machine.cpp Occupancy.cpp
  PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

deploy_unit_test(aie2p-test MLIR
  SOURCES test/RandomProgramTest.cpp
  LINK deploy-aie2p deploy-emulator-core)
