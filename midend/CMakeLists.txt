add_subdirectory(kernel)
add_subdirectory(nn)
add_subdirectory(array)
add_subdirectory(tiles/ir)

deploy_tablegen(deploy-array-passes-generated ArrayPasses.td
  "ArrayPasses.h.inc -gen-pass-decls -name Array")
deploy_tablegen(deploy-tile-passes-generated TilePasses.td
  "TilePasses.h.inc -gen-pass-decls -name Tile")

# These run whole models.
set(host_runs
  precision/Derivatives.cpp precision/Harm.cpp precision/HostBody.cpp precision/HostProduct.cpp
  precision/Multiply.cpp precision/Tape.cpp)
set_source_files_properties(${host_runs} PROPERTIES COMPILE_OPTIONS -O3)

deploy_library(deploy-midend MLIR
  SOURCES
    Pipeline.cpp
    layers/AssignStorage.cpp layers/Attention.cpp layers/CodedWeights.cpp layers/CutIntoBands.cpp
    layers/Cuts.cpp layers/Filters.cpp layers/Fit.cpp layers/FoldRequantization.cpp
    layers/FormLayers.cpp layers/FuseAttention.cpp layers/FuseLayers.cpp layers/GroupPixels.cpp
    layers/HiddenKeys.cpp layers/Join.cpp layers/Layouts.cpp layers/Links.cpp
    layers/MergeProducts.cpp layers/Nest.cpp layers/Pieces.cpp layers/PixelGroups.cpp
    layers/Roles.cpp layers/SplitBatch.cpp layers/View.cpp layers/Windows.cpp
    precision/Choices.cpp precision/ChoosePrecision.cpp precision/Exact.cpp precision/KeepBits.cpp
    precision/ProgramFit.cpp precision/Remedies.cpp precision/SplitOperands.cpp precision/Stages.cpp
    ${host_runs}
    tiles/AllocateCores.cpp tiles/AllocateDram.cpp tiles/BuildLoops.cpp tiles/ChooseTilings.cpp
    tiles/DeriveDependences.cpp tiles/DeriveWaits.cpp tiles/KeepOnChip.cpp tiles/MultiBuffer.cpp
    tiles/LayerWriter.cpp tiles/NestWriter.cpp tiles/RunningSoftmax.cpp tiles/Search.cpp
    tiles/SelectAttention.cpp tiles/SelectCachedAttention.cpp tiles/Selection.cpp
    tiles/SelectKernels.cpp tiles/SelectRecurrence.cpp
    tiles/ShardPlan.cpp tiles/StripedNests.cpp tiles/Stripes.cpp tiles/Tiler.cpp
    tiles/Trials.cpp
    tiles/model/Arena.cpp tiles/model/CoreMemory.cpp tiles/model/CostModel.cpp
    tiles/model/Dataflow.cpp tiles/model/Feasibility.cpp tiles/model/Folding.cpp
    tiles/model/Preparation.cpp tiles/model/Sweep.cpp tiles/model/TiledNest.cpp
    tiles/model/TileWalk.cpp tiles/model/Traffic.cpp
    phases/AllocateMemoryTiles.cpp phases/CodedMatrix.cpp phases/Commands.cpp
    phases/ConstantTiles.cpp phases/IssueTasks.cpp phases/LoadOverlays.cpp
    phases/PackConstants.cpp phases/Paginate.cpp phases/Pipelining.cpp phases/Scripts.cpp
    phases/SplitDispatches.cpp phases/Tasks.cpp phases/WriteScripts.cpp
    steps/ChannelState.cpp steps/SequenceTasks.cpp
  LINK deploy-nn deploy-support deploy-tile MLIRPass MLIRTransforms
  DEPENDS deploy-array-passes-generated deploy-tile-passes-generated)

# These run for millions of tilings or weights, so they repay more optimisation than passes do.
set_source_files_properties(phases/CodedMatrix.cpp phases/ConstantTiles.cpp
  tiles/Search.cpp tiles/model/CoreMemory.cpp tiles/model/CostModel.cpp tiles/model/Folding.cpp
  tiles/model/Sweep.cpp tiles/model/TiledNest.cpp tiles/model/TileWalk.cpp tiles/model/Traffic.cpp
  PROPERTIES COMPILE_OPTIONS -O2)

deploy_unit_test(midend-test MLIR
  SOURCES
    layers/test/ViewTest.cpp tiles/test/ArenaTest.cpp tiles/test/FoldingTest.cpp
    tiles/test/SweepTest.cpp
  LINK deploy-midend)
