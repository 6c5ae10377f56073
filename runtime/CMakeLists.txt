find_package(onnxruntime REQUIRED CONFIG)
find_package(Threads REQUIRED)

deploy_library(deploy-runtime
  SOURCES Context.cpp Convert.cpp Device.cpp EmulatorDriver.cpp Executor.cpp FindNpus.cpp
          Generator.cpp LoadXrtPlugin.cpp OnnxSession.cpp Ranges.cpp Residence.cpp Sampler.cpp
          Session.cpp Tensor.cpp
  LINK deploy-bundle)
target_link_libraries(deploy-runtime
  PRIVATE deploy-emulator onnxruntime::onnxruntime Threads::Threads ${CMAKE_DL_LIBS})

# The same as one shared library, for applications and the Python package:
#   find_package(deploy-compile) and link deploy::runtime.
deploy_shared_library(runtime)
target_link_libraries(deploy-runtime-shared
  PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,deploy-runtime,deploy-bundle>)

add_subdirectory(check)
add_subdirectory(selftest)
add_subdirectory(cli)
add_subdirectory(commands)
add_subdirectory(xrt)
add_subdirectory(test)
