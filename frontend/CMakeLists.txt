find_package(Protobuf REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)
find_package(onnxruntime REQUIRED CONFIG)

deploy_library(deploy-frontend MLIR
  SOURCES
    Analysis.cpp Fold.cpp FunctionBuilder.cpp Import.cpp Inline.cpp Inputs.cpp Model.cpp
    OnnxRuntime.cpp Partition.cpp Protos.cpp Schema.cpp Tensor.cpp
    rules/Elementwise.cpp rules/Gather.cpp rules/Lowering.cpp rules/Movement.cpp
    rules/Normalization.cpp rules/Pooling.cpp rules/Products.cpp rules/Quantization.cpp
    rules/Reduction.cpp rules/Resize.cpp rules/Rule.cpp rules/Window.cpp
  LINK
    deploy-bundle deploy-kernel deploy-nn
    ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf onnxruntime::onnxruntime)

if(DEPLOY_BUILD_TESTS)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  deploy_unit_test(frontend-test MLIR SOURCES test/NodeTest.cpp LINK deploy-frontend)
  target_compile_definitions(frontend-test PRIVATE
    ONNX_TEST_DATA="${Python_SITELIB}/onnx/backend/test/data")
endif()
