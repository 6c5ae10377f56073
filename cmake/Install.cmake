# What `cmake --install` and the wheels hold, by component (docs/deploying.md).

include(CMakePackageConfigHelpers)

find_package(onnxruntime REQUIRED CONFIG)
get_target_property(library onnxruntime::onnxruntime LOCATION)
cmake_path(GET library PARENT_PATH toolchain)
cmake_path(GET toolchain PARENT_PATH toolchain)
# A user's machine lacks the libraries of a conda environment, so those are installed too.
if(IS_DIRECTORY ${toolchain}/conda-meta)
  set(vendor ${toolchain}/bin/python ${PROJECT_SOURCE_DIR}/cmake/vendor.py ${toolchain})
  list(JOIN vendor "]] [[" vendor)
endif()

# deploy_install(component [EXCLUDE_FROM_ALL] [LIBRARY_FOLDER folder] TARGETS ...): installs those of
# the targets that this build has, and the libraries that they load.
function(deploy_install component)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EXCLUDE_FROM_ALL" "LIBRARY_FOLDER" "TARGETS")
  set(options COMPONENT ${component})
  if(arg_EXCLUDE_FROM_ALL)
    list(APPEND options EXCLUDE_FROM_ALL)
  endif()
  set(files "")
  foreach(target IN LISTS arg_TARGETS)
    if(NOT TARGET ${target})
      continue()
    endif()
    get_target_property(type ${target} TYPE)
    if(type STREQUAL EXECUTABLE)
      set(folder bin)
    elseif(arg_LIBRARY_FOLDER)
      set(folder ${arg_LIBRARY_FOLDER})
    else()
      set(folder lib)
    endif()
    if(target STREQUAL deploy-runtime-shared)
      install(TARGETS ${target} EXPORT deploy-compile DESTINATION ${folder} ${options})
    else()
      install(TARGETS ${target} DESTINATION ${folder} ${options})
    endif()
    string(APPEND files " ${folder}/$<TARGET_FILE_NAME:${target}>")
    if(NOT vendor)
      set_target_properties(${target} PROPERTIES
        INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON)
    endif()
  endforeach()
  if(vendor AND files)
    install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
      COMMAND [[${vendor}]] \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" ${files})" ${options})
  endif()
endfunction()

deploy_install(runtime TARGETS deploy-runtime-shared deploy-xrt deploy-run)
deploy_install(compiler TARGETS deploy-compile)
# For `./dev remote`.
deploy_install(tests EXCLUDE_FROM_ALL TARGETS session-tests tensor-tests check-tests)

# In a wheel the prefix is the package's folder.
if(SKBUILD)
  deploy_install(python LIBRARY_FOLDER . TARGETS _native _compiler)
  install(DIRECTORY python/deploy_compile/ DESTINATION . COMPONENT python
          PATTERN __pycache__ EXCLUDE)
  install(FILES packages/deploy_compile_commands.py DESTINATION .. COMPONENT python)
endif()

install(FILES LICENSE DESTINATION share/deploy-compile/licenses/deploy-compile COMPONENT runtime)

foreach(header runtime/Device.h runtime/Session.h runtime/Tensor.h bundle/ElementType.h
               bundle/Manifest.h support/Error.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION include/deploy-compile/${folder} COMPONENT development)
endforeach()

# find_package finds the build folder too.
set(version_file ${PROJECT_BINARY_DIR}/deploy-compile-config-version.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
export(EXPORT deploy-compile NAMESPACE deploy:: FILE deploy-compile-config.cmake)
install(EXPORT deploy-compile NAMESPACE deploy:: FILE deploy-compile-config.cmake
        DESTINATION lib/cmake/deploy-compile COMPONENT development)
install(FILES ${version_file} DESTINATION lib/cmake/deploy-compile COMPONENT development)
