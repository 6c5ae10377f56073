if(DEPLOY_BUILD_TESTS AND TARGET deploy-compile AND TARGET _native)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  deploy_device_test(test-cases ${Python_EXECUTABLE} -m pytest --numprocesses=2
                     --dist=loadfile ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(test-cases test-cases-xrt PROPERTIES
    ENVIRONMENT_MODIFICATION "PYTHONPATH=set:${PROJECT_BINARY_DIR}/python"
    COST 1000 PROCESSORS 2)
endif()

add_subdirectory(fuzz)
add_subdirectory(packages)
