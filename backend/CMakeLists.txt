add_subdirectory(aie2p)
