add_subdirectory(aie2p)
add_subdirectory(host)
add_subdirectory(kernels)

deploy_library(deploy-core-program MLIR SOURCES CoreProgram.cpp LINK deploy-kernels)
