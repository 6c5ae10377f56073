find_library(ZIP_LIBRARY zip REQUIRED)

# Tensor files and the comparison, apart from the runtime so that an application needs neither
# libonnx nor libzip.
deploy_library(deploy-check
  SOURCES Check.cpp CheckResult.cpp Compare.cpp GivenInputs.cpp InputHints.cpp MatchTensors.cpp
          Npy.cpp OnnxTensor.cpp Reference.cpp SampleInputs.cpp Signals.cpp TensorFiles.cpp
  LINK deploy-runtime)
target_link_libraries(deploy-check PRIVATE deploy-onnx-support ${ZIP_LIBRARY})

deploy_unit_test(check-tests
  SOURCES test/CompareTest.cpp test/NpyTest.cpp test/SampleInputsTest.cpp
  LINK deploy-check)
