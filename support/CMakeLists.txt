deploy_library(deploy-support SOURCES File.cpp FileKind.cpp Interrupt.cpp)

find_package(Protobuf REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)
deploy_library(deploy-onnx-support
  SOURCES onnx/ExactProducts.cpp
  LINK deploy-support ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

deploy_unit_test(support-test SOURCES test/MemoTest.cpp test/TextTest.cpp LINK deploy-support)
