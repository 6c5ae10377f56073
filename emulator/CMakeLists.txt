add_subdirectory(core)
add_subdirectory(evidence)

deploy_library(deploy-emulator
  SOURCES
    Emulator.cpp
    array/AddressWalker.cpp
    array/Array.cpp
    array/Circuit.cpp
    array/CommandProcessor.cpp
    array/CoreDriver.cpp
    array/DmaChannel.cpp
    array/Features.cpp
    array/Lock.cpp
    array/MemoryView.cpp
    array/Switches.cpp
    array/Tile.cpp
  LINK deploy-emulator-core deploy-support deploy-xdna-formats)

deploy_unit_test(emulator-test
  SOURCES test/AddressWalkerTest.cpp test/CoreDriverTest.cpp test/DmaTest.cpp test/FaultTest.cpp
  LINK deploy-emulator deploy-isa)

deploy_unit_test(emulator-public-test
  SOURCES test/KernelObject.cpp test/PublicBinariesTest.cpp test/PublicKernelsTest.cpp
  LINK deploy-emulator deploy-evidence deploy-support)
if(DEPLOY_BUILD_TESTS)
  target_compile_definitions(emulator-public-test PRIVATE DEPLOY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
