find_package(onnxruntime REQUIRED CONFIG)
find_package(Threads REQUIRED)

deploy_library(deploy-runtime
  SOURCES Convert.cpp Device.cpp EmulatorDriver.cpp Executor.cpp FindNpus.cpp LoadXrtPlugin.cpp
          OnnxSession.cpp Session.cpp Tensor.cpp
  LINK deploy-bundle)
target_link_libraries(deploy-runtime
  PRIVATE deploy-emulator onnxruntime::onnxruntime Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(check)
