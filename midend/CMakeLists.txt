add_subdirectory(kernel)
add_subdirectory(nn)
add_subdirectory(array)

deploy_tablegen(deploy-midend-generated Passes.td "Passes.h.inc -gen-pass-decls -name Array")

deploy_library(deploy-midend MLIR
  SOURCES
    layers/AssignStorage.cpp layers/Cuts.cpp layers/FormLayers.cpp layers/FuseLayers.cpp
    layers/Layouts.cpp layers/MergeProducts.cpp layers/Nest.cpp layers/Pieces.cpp
    layers/PixelGroups.cpp layers/Roles.cpp layers/SplitOperands.cpp layers/View.cpp
    schedule/ConstantPool.cpp schedule/CoreSchedule.cpp schedule/PlanDram.cpp
    schedule/ScheduleLayers.cpp schedule/Scripts.cpp schedule/SequenceTasks.cpp
    schedule/ShimTasks.cpp schedule/Streams.cpp schedule/Tasks.cpp schedule/TileLayers.cpp
    tiling/Arena.cpp tiling/CoreMemory.cpp tiling/CostModel.cpp tiling/MemoryTile.cpp
    tiling/GroupPixels.cpp tiling/OutlineKernels.cpp
    tiling/Sweeps.cpp tiling/Plan.cpp tiling/Search.cpp tiling/Tiling.cpp
  LINK deploy-array deploy-nn deploy-support MLIRPass
  DEPENDS deploy-midend-generated)

deploy_unit_test(midend-test MLIR
  SOURCES
    layers/test/ViewTest.cpp schedule/test/ShimTasksTest.cpp tiling/test/ArenaTest.cpp
    tiling/test/SweepTest.cpp
  LINK deploy-midend)
