if(NOT DEPLOY_BUILD_TESTS OR NOT TARGET deploy-compile)
  return()
endif()

# The tests build them as an outside project. These targets are for clang-tidy.
add_executable(application EXCLUDE_FROM_ALL application/Main.cpp)
target_link_libraries(application PRIVATE deploy-settings deploy-runtime-shared)
add_executable(generate EXCLUDE_FROM_ALL application/Generate.cpp)
target_link_libraries(generate PRIVATE deploy-settings deploy-runtime-shared)
add_executable(in-memory EXCLUDE_FROM_ALL application/InMemory.cpp)
target_link_libraries(in-memory PRIVATE deploy-settings deploy-compiler-shared)

# The other files here are slow, and belong to `./dev packages` and `./dev container`.
find_package(Python REQUIRED COMPONENTS Interpreter)
foreach(name install remote)
  add_test(NAME ${name}
    COMMAND ${Python_EXECUTABLE} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endforeach()
