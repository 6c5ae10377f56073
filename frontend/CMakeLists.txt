find_package(Protobuf REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)
find_package(onnxruntime REQUIRED CONFIG)

deploy_library(deploy-frontend
  SOURCES
    Analysis.cpp Ancestors.cpp BlockedWeights.cpp Effort.cpp Fold.cpp FunctionBuilder.cpp Import.cpp Inline.cpp
    InlinedSize.cpp Inputs.cpp Model.cpp ModelFile.cpp OnnxRuntime.cpp Part.cpp Partition.cpp
    Protos.cpp Schema.cpp SizeExpression.cpp Tensor.cpp Unrounded.cpp
    split/LateSizes.cpp split/Offload.cpp split/Topology.cpp
    decoder/Decoder.cpp decoder/Encoder.cpp decoder/Exports.cpp decoder/FusedOps.cpp decoder/Mask.cpp
    decoder/MaskedAttention.cpp decoder/Positions.cpp decoder/Step.cpp
    rewrites/Attention.cpp rewrites/Fused.cpp rewrites/Quantized.cpp rewrites/Rewrites.cpp
    rewrites/Sequences.cpp rewrites/Writer.cpp
    rules/Codes.cpp rules/Decoding.cpp rules/Einsum.cpp rules/Fourier.cpp rules/GridSample.cpp
    rules/Indexing.cpp rules/Recurrent.cpp
    rules/Elementwise.cpp rules/Gather.cpp rules/Lowering.cpp rules/Movement.cpp
    rules/Normalization.cpp rules/Pooling.cpp rules/Products.cpp rules/Quantization.cpp
    rules/Reduction.cpp rules/Resize.cpp rules/Rule.cpp rules/Window.cpp
  LINK
    deploy-bundle deploy-kernel deploy-nn deploy-onnx-support
    ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf onnxruntime::onnxruntime)
target_link_libraries(deploy-frontend PRIVATE deploy-mlir-headers)
target_precompile_headers(deploy-frontend PRIVATE Precompiled.h)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  target_compile_options(deploy-frontend PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
endif()

# For a target that includes the frontend's headers, in place of the MLIR keyword.
function(deploy_use_frontend_header name)
  deploy_use_mlir(${name})
  set_target_properties(${name} PROPERTIES PRECOMPILE_HEADERS_REUSE_FROM deploy-frontend)
endfunction()

if(DEPLOY_BUILD_TESTS)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  deploy_unit_test(frontend-test
    SOURCES test/Harness.cpp test/KnownAnswersTest.cpp test/ModelTest.cpp test/NodeTest.cpp
            test/RulesTest.cpp
    LINK deploy-frontend deploy-runtime)
  deploy_use_frontend_header(frontend-test)
  target_compile_definitions(frontend-test PRIVATE
    ONNX_TEST_DATA="${Python_SITELIB}/onnx/backend/test/data")
endif()
