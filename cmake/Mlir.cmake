# Finds MLIR, and gives the compiler's targets its headers, one precompiled header and TableGen.

find_package(MLIR 21.1 REQUIRED CONFIG)

# MLIR's archives ask for all of LLVM as a shared library, 200 MB that every package would have to
# carry. What we use of them needs only LLVM's Support library.
foreach(target IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(TRANSFORM libraries REPLACE "^(LLVM|\\$<LINK_ONLY:LLVM>)$" LLVMSupport)
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endforeach()

add_library(deploy-mlir-headers INTERFACE)
target_include_directories(deploy-mlir-headers SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
# Passes spend their time inside MLIR's own libraries: more optimisation only slows the build.
target_compile_options(deploy-mlir-headers INTERFACE -O1)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
add_library(deploy-mlir-pch OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(deploy-mlir-pch PRIVATE deploy-settings deploy-mlir-headers)
target_precompile_headers(deploy-mlir-pch PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Mlir.h)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # A timestamp in the header would defeat ccache.
  target_compile_options(deploy-mlir-pch PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
endif()

function(deploy_use_mlir name)
  target_link_libraries(${name} PRIVATE deploy-mlir-headers)
  target_precompile_headers(${name} REUSE_FROM deploy-mlir-pch)
  # The header is position-independent code, and clang wants its users to match, programs too.
  target_compile_options(${name} PRIVATE -fPIC)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endfunction()

# deploy_tablegen(target File.td "Output.h.inc -flag -flag" ...): runs mlir-tblgen once per string.
function(deploy_tablegen target source)
  set(outputs)
  foreach(job IN LISTS ARGN)
    separate_arguments(flags UNIX_COMMAND ${job})
    list(POP_FRONT flags output)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${output})
    add_custom_command(OUTPUT ${output}
      COMMAND mlir-tblgen ${flags} -I${PROJECT_SOURCE_DIR} -I${MLIR_INCLUDE_DIRS}
              ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output} -d ${output}.d --write-if-changed
      DEPENDS ${source}
      DEPFILE ${output}.d
      VERBATIM)
    list(APPEND outputs ${output})
  endforeach()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()
