find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG)
if(NOT Python_FOUND OR NOT pybind11_FOUND)
  message(STATUS "No Python or pybind11: the Python package is left out")
  return()
endif()

# The package is put together in build/python/, which ./dev puts on PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/deploy_compile)
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS deploy_compile/*.py deploy_compile/*.pyi deploy_compile/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(RELATIVE_PATH source ${package} ${file})
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# deploy_python_module(name SOURCES ... [LINK ...])
function(deploy_python_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  pybind11_add_module(${name} NO_EXTRAS ${arg_SOURCES})
  # The shared runtime comes first, so that the linker takes its API from there: both
  # modules must see the same devices and the same scopes of interruption.
  target_link_libraries(${name} PRIVATE deploy-settings deploy-runtime-shared ${arg_LINK})
  target_compile_options(${name} PRIVATE -O1)
  # The process may hold another LLVM or ONNX, whose symbols must not meet ours.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})
  add_dependencies(programs ${name})
endfunction()

deploy_python_module(_native SOURCES Native.cpp LINK deploy-bundle)
if(DEPLOY_BUILD_COMPILER)
  deploy_python_module(_compiler SOURCES Compiler.cpp ExternalFiles.cpp LINK deploy-accuracy)
endif()

configure_file(deploy-chat.in ${PROJECT_BINARY_DIR}/bin/deploy-chat @ONLY
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                   WORLD_EXECUTE)
