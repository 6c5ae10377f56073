if(NOT DEPLOY_BUILD_TESTS)
  return()
endif()
find_package(ZLIB REQUIRED)

# The seeds come from a bundle that the compiler wrote, so that fuzzing needs no MLIR.
file(ARCHIVE_EXTRACT INPUT ${PROJECT_SOURCE_DIR}/test-cases/released/format-1.tar.xz
     DESTINATION ${CMAKE_CURRENT_BINARY_DIR}/released)

deploy_library(deploy-fuzz
  SOURCES CoreCode.cpp Formats.cpp Manifest.cpp Npz.cpp Target.cpp
  LINK deploy-check deploy-emulator ZLIB::ZLIB)
target_compile_options(deploy-fuzz PRIVATE -O1)
target_compile_definitions(deploy-fuzz PRIVATE
  RELEASED_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/released" DEPLOY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

deploy_unit_test(fuzz-test SOURCES test/ReplayTest.cpp LINK deploy-fuzz)

# The ordinary build knows this file too, so that clang-tidy finds its flags.
deploy_library(deploy-fuzz-entry SOURCES LibFuzzer.cpp LINK deploy-fuzz)
set_target_properties(deploy-fuzz-entry PROPERTIES EXCLUDE_FROM_ALL ON)

if(DEPLOY_SANITIZE)
  file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
  foreach(name IN ITEMS xclbin pdi cdo stream core-code npz manifest)
    deploy_program(fuzz-${name}
      SOURCES ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp
      LINK $<LINK_LIBRARY:WHOLE_ARCHIVE,deploy-fuzz-entry>)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer -static-libsan)
    set_target_properties(fuzz-${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endforeach()
endif()
