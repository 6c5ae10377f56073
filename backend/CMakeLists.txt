add_subdirectory(aie2p)
add_subdirectory(host)
add_subdirectory(kernels)

deploy_library(deploy-core-program MLIR SOURCES CoreProgram.cpp LINK deploy-kernels)

deploy_library(deploy-backend MLIR
  SOURCES Binaries.cpp Usage.cpp
          array/Compaction.cpp array/Configuration.cpp array/Overlays.cpp array/Pages.cpp
          array/Places.cpp array/Programs.cpp array/Scalars.cpp array/Streams.cpp
  LINK deploy-bundle deploy-core-program deploy-midend deploy-xdna-formats)
