add_subdirectory(aie2p)
add_subdirectory(kernels)
