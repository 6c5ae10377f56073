if(NOT DEPLOY_BUILD_TESTS)
  return()
endif()

deploy_unit_test(tensor-tests SOURCES SamplerTest.cpp TensorTest.cpp LINK deploy-runtime)

deploy_program(session-tests
  SOURCES CopyBundle.cpp SessionTest.cpp StandInTest.cpp
  LINK deploy-runtime deploy-xdna-formats GTest::gmock GTest::gtest_main)
target_compile_options(session-tests PRIVATE -O1)
# It stays in bin/, where it finds the XRT plugin.
deploy_device_test(session-tests $<TARGET_FILE:session-tests>)
