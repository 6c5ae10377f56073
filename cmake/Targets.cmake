# How the project declares its libraries, programs and unit tests.

if(DEPLOY_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED CONFIG)
endif()

find_package(onnxruntime REQUIRED CONFIG)
get_target_property(library onnxruntime::onnxruntime LOCATION)
cmake_path(GET library PARENT_PATH toolchain)
cmake_path(GET toolchain PARENT_PATH toolchain)
# A user's machine lacks the libraries of a conda environment. This command gives a binary copies.
if(IS_DIRECTORY ${toolchain}/conda-meta)
  set(DEPLOY_VENDOR ${toolchain}/bin/python ${PROJECT_SOURCE_DIR}/cmake/vendor.py ${toolchain})
endif()

add_library(deploy-settings INTERFACE)
target_include_directories(deploy-settings INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
# Generated headers count as system headers, so that warnings and clang-tidy pass over them.
target_include_directories(deploy-settings SYSTEM INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}>)
target_compile_options(deploy-settings INTERFACE
  $<BUILD_INTERFACE:-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers>)

# Applies what all kinds of target share. MLIR marks a target that includes MLIR's headers.
function(deploy_configure_target name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "MLIR" "" "SOURCES;LINK;DEPENDS")
  target_sources(${name} PRIVATE ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC deploy-settings ${arg_LINK})
  if(arg_DEPENDS)
    add_dependencies(${name} ${arg_DEPENDS})
  endif()
  if(arg_MLIR)
    deploy_use_mlir(${name})
  endif()
endfunction()

# deploy_library(name [MLIR] SOURCES ... [LINK ...] [DEPENDS ...])
function(deploy_library name)
  add_library(${name} STATIC)
  deploy_configure_target(${name} ${ARGN})
endfunction()

# deploy_shared_library(name): libdeploy-NAME.so, which applications link as deploy::NAME. It exports
# what exports.map in the current folder lists. The SOVERSION rises when a program must be built again.
function(deploy_shared_library name)
  set(target deploy-${name}-shared)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
  add_library(${target} SHARED ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp)
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:include/deploy-compile>)
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_compile_definitions(${target} INTERFACE DEPLOY_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME deploy-${name}
    EXPORT_NAME ${name}
    SOVERSION 1
    LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()

# deploy_program(name [MLIR] SOURCES ... [LINK ...] [DEPENDS ...])
function(deploy_program name)
  add_executable(${name})
  deploy_configure_target(${name} ${ARGN})
endfunction()

# deploy_unit_test(name [MLIR] SOURCES ... [LINK ...]): a GoogleTest program, and one ctest test.
function(deploy_unit_test name)
  if(DEPLOY_BUILD_TESTS)
    deploy_program(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE GTest::gmock GTest::gtest_main)
    target_compile_options(${name} PRIVATE -O1)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
endfunction()

# What `./dev demo` and a user need: the commands, the NPU plugin and the Python package.
add_custom_target(programs)

# deploy_device_test(name COMMAND...): a test that takes its device from DEPLOY_DEVICE, and a second
# one, labelled xrt, that runs it through XRT on the stand-in NPU.
function(deploy_device_test name)
  set(with_xrt ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-xrt)
  if(TARGET deploy-xrt)
    add_test(NAME ${name} COMMAND ${with_xrt} ${ARGN})
  else()
    add_test(NAME ${name} COMMAND ${ARGN})
  endif()
  if(TARGET deploy-standin)
    add_test(NAME ${name}-xrt COMMAND ${with_xrt} --stand-in ${ARGN})
    set_tests_properties(${name}-xrt PROPERTIES ENVIRONMENT DEPLOY_DEVICE=npu)
  else()
    add_test(NAME ${name}-xrt COMMAND ${CMAKE_COMMAND} -E echo "skipped: this build has no XRT")
    set_tests_properties(${name}-xrt PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endif()
  set_tests_properties(${name}-xrt PROPERTIES LABELS xrt)
endfunction()
