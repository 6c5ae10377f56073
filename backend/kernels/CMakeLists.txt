deploy_library(deploy-kernels MLIR
  SOURCES
    Clear.cpp Grid.cpp Interpreter.cpp Transpose.cpp
    map/LoopNest.cpp map/Map.cpp map/Reduction.cpp map/Selector.cpp map/VectorBuilder.cpp
  LINK deploy-aie2p deploy-kernel deploy-xdna-array)
