deploy_library(deploy-kernels MLIR
  SOURCES Clear.cpp Grid.cpp Interpreter.cpp Transpose.cpp
  LINK deploy-aie2p deploy-kernel deploy-xdna-array)
