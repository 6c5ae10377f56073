find_package(onnxruntime REQUIRED CONFIG)
find_package(Threads REQUIRED)

deploy_library(deploy-runtime
  SOURCES Convert.cpp Device.cpp EmulatorDriver.cpp Executor.cpp FindNpus.cpp LoadXrtPlugin.cpp
          OnnxSession.cpp Session.cpp Tensor.cpp
  LINK deploy-bundle)
target_link_libraries(deploy-runtime
  PRIVATE deploy-emulator onnxruntime::onnxruntime Threads::Threads ${CMAKE_DL_LIBS})

# The same as one shared library, for applications and the Python package:
#   find_package(deploy-compile) and link deploy::runtime.
file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
add_library(deploy-runtime-shared SHARED ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp)
target_link_libraries(deploy-runtime-shared
  PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,deploy-runtime>)
target_include_directories(deploy-runtime-shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:include/deploy-compile>)
target_compile_features(deploy-runtime-shared INTERFACE cxx_std_20)
target_compile_definitions(deploy-runtime-shared INTERFACE DEPLOY_VERSION="${PROJECT_VERSION}")
set_target_properties(deploy-runtime-shared PROPERTIES
  OUTPUT_NAME deploy-runtime
  EXPORT_NAME runtime
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_subdirectory(check)
add_subdirectory(selftest)
add_subdirectory(xrt)
add_subdirectory(test)
