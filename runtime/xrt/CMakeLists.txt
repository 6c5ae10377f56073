set(unpacked ${PROJECT_SOURCE_DIR}/.cache/xrt/usr)
find_package(XRT CONFIG QUIET HINTS ${unpacked} $ENV{XILINX_XRT} /opt/xilinx/xrt)
if(NOT XRT_FOUND)
  message(STATUS "No XRT: the NPU plugin is left out")
  return()
endif()

add_library(deploy-xrt MODULE XrtDriver.cpp)
target_link_libraries(deploy-xrt PRIVATE deploy-settings XRT::xrt_coreutil ${CMAKE_DL_LIBS})
# XRT is found when the plugin is loaded, so that one plugin serves any installation of it.
set_target_properties(deploy-xrt PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  CXX_VISIBILITY_PRESET hidden
  SKIP_BUILD_RPATH ON)
add_dependencies(programs deploy-xrt)

get_target_property(library XRT::xrt_coreutil LOCATION)
cmake_path(GET library PARENT_PATH DEPLOY_XRT_LIBRARIES)
cmake_path(IS_PREFIX unpacked ${library} NORMALIZE XRT_IS_UNPACKED)
get_target_property(library onnxruntime::onnxruntime LOCATION)
cmake_path(GET library PARENT_PATH TOOLCHAIN_LIBRARIES)
configure_file(with-xrt.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-xrt @ONLY)

find_path(AMDXDNA_INCLUDE_DIR drm/amdxdna_accel.h HINTS ${XRT_INCLUDE_DIRS})
if(DEPLOY_BUILD_TESTS AND AMDXDNA_INCLUDE_DIR)
  add_subdirectory(standin)
endif()
