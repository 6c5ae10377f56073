if(NOT DEPLOY_BUILD_TESTS OR NOT TARGET deploy-compile)
  return()
endif()

# The tests build it as an outside project. This target is for clang-tidy.
add_executable(application EXCLUDE_FROM_ALL test/application/Main.cpp)
target_link_libraries(application PRIVATE deploy-settings deploy-runtime-shared)

# The other files of test/ are slow, and belong to `./dev packages` and `./dev container`.
find_package(Python REQUIRED COMPONENTS Interpreter)
foreach(name install remote)
  add_test(NAME ${name}
    COMMAND ${Python_EXECUTABLE} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/test/test_${name}.py)
endforeach()
