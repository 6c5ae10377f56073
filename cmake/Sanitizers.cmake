# The build that `./dev sanitize` and `./dev fuzz` share. Without the option this changes nothing.

option(DEPLOY_SANITIZE "Build with ASan and UBSan, and add the libFuzzer targets; needs clang" OFF)
if(NOT DEPLOY_SANITIZE)
  return()
endif()

add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
                    -gline-tables-only)
# Abseil's tables are larger under a sanitizer, and would not match those of its library.
add_compile_definitions(_GLIBCXX_ASSERTIONS NDEBUG_SANITIZER)
string(REPLACE -O2 -O1 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Python is not instrumented, so its module needs the runtime as a library, loaded first.
execute_process(COMMAND_ERROR_IS_FATAL ANY OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE asan_runtime)
cmake_path(GET asan_runtime PARENT_PATH asan_folder)
add_link_options(-fsanitize=address,undefined -shared-libasan LINKER:-rpath,${asan_folder})

# The XRT that ./dev unpacks runs under a loader of its own, where the sanitizers do not start.
set(CMAKE_DISABLE_FIND_PACKAGE_XRT ON)

cmake_language(DEFER CALL deploy_adjust_for_sanitizers)
function(deploy_adjust_for_sanitizers)
  # The fuzzer is guided by the parsers' branches and comparisons, and by the emulator's branches.
  foreach(library IN ITEMS bundle check isa xdna-array xdna-formats)
    target_compile_options(deploy-${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  foreach(library IN ITEMS emulator emulator-core)
    target_compile_options(deploy-${library} PRIVATE
      -fsanitize-coverage=inline-8bit-counters,pc-table)
  endforeach()

  # Inlining the emulator's instructions deeply takes minutes with the checks in them.
  file(GLOB semantics ${PROJECT_SOURCE_DIR}/emulator/core/semantics/*.cpp)
  set_source_files_properties(${semantics} DIRECTORY emulator/core PROPERTIES COMPILE_OPTIONS "")

  # Python frees little when it ends, so its tests look for no leaks.
  if(TARGET deploy-compile AND TARGET _native AND DEPLOY_BUILD_TESTS)
    set_property(TEST test-cases DIRECTORY test-cases APPEND PROPERTY ENVIRONMENT_MODIFICATION
      "LD_PRELOAD=set:${asan_runtime}" ASAN_OPTIONS=string_append::detect_leaks=0)
  endif()
endfunction()
