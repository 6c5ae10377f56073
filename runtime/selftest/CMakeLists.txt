find_package(nlohmann_json REQUIRED CONFIG)

# The compiled networks become arrays in a source file.
set(networks ${CMAKE_CURRENT_BINARY_DIR}/networks)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS networks.tar.xz)
file(REMOVE_RECURSE ${networks})
file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/networks.tar.xz DESTINATION ${networks})
file(GLOB_RECURSE paths RELATIVE ${networks} ${networks}/*)
foreach(path IN LISTS paths)
  string(MAKE_C_IDENTIFIER ${path} name)
  file(READ ${networks}/${path} digits HEX)
  string(REGEX REPLACE ".." "0x\\0," bytes ${digits})
  string(APPEND arrays "const uint8_t ${name}[] = {${bytes}};\n")
  string(APPEND entries "{\"${path}\", ${name}},\n")
endforeach()
configure_file(NetworkFiles.cpp.in NetworkFiles.cpp @ONLY)

deploy_library(deploy-self-test
  SOURCES CoreProbes.cpp DispatchProbes.cpp Echo.cpp EdgeValues.cpp InstructionProbes.cpp
          NetworkProbes.cpp Probe.cpp Report.cpp Rig.cpp SelfTest.cpp TimingProbes.cpp
          TransferProbes.cpp ${CMAKE_CURRENT_BINARY_DIR}/NetworkFiles.cpp
  LINK deploy-emulator deploy-runtime)
target_link_libraries(deploy-self-test PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(deploy-self-test PRIVATE -O1)

deploy_unit_test(self-test-test SOURCES test/ProbesTest.cpp LINK deploy-self-test)
