cmake_minimum_required(VERSION 3.16)
project(application LANGUAGES CXX)

find_package(deploy-compile 0.1 REQUIRED CONFIG)
add_executable(application Main.cpp)
target_link_libraries(application PRIVATE deploy::runtime)
add_executable(generate Generate.cpp)
target_link_libraries(generate PRIVATE deploy::runtime)

# They are installed into the runtime's prefix, which can then be moved as a whole.
set_target_properties(application generate PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS application generate)

# An installation has this library only with the component compiler-library.
if(TARGET deploy::compiler)
  add_executable(in-memory InMemory.cpp)
  target_link_libraries(in-memory PRIVATE deploy::compiler)
  set_target_properties(in-memory PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS in-memory)
endif()
