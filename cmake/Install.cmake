# What `cmake --install` and the wheels hold, by component (docs/deploying.md).

include(CMakePackageConfigHelpers)

list(JOIN DEPLOY_VENDOR "]] [[" vendor)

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
    if(type STREQUAL SHARED_LIBRARY AND SKBUILD)
      # A wheel cannot hold a link, and would hold the library twice.
      install(TARGETS ${target} LIBRARY DESTINATION ${folder} ${options} NAMELINK_SKIP)
    elseif(type STREQUAL SHARED_LIBRARY)
      install(TARGETS ${target} EXPORT ${target} DESTINATION ${folder} ${options})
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
deploy_install(compiler-library TARGETS deploy-compiler-shared)
deploy_install(provider TARGETS deploy-provider deploy-xrt)
# For `./dev remote`.
deploy_install(tests EXCLUDE_FROM_ALL TARGETS session-tests tensor-tests check-tests)

# In a wheel the prefix is the package's folder.
if(SKBUILD)
  deploy_install(python LIBRARY_FOLDER . TARGETS _native _compiler)
  install(DIRECTORY python/deploy_compile/ DESTINATION . COMPONENT python
          PATTERN __pycache__ EXCLUDE)
  install(FILES packages/deploy_compile_commands.py DESTINATION .. COMPONENT python)
  install(DIRECTORY provider/onnxruntime_ep_deploy/ DESTINATION . COMPONENT provider-python
          PATTERN __pycache__ EXCLUDE)
endif()

foreach(component runtime provider)
  install(FILES LICENSE DESTINATION share/deploy-compile/licenses/deploy-compile
          COMPONENT ${component})
endforeach()

if(SKBUILD)
  return()
endif()

# deploy_install_interface(name component HEADER...): what a program needs to link deploy::NAME.
# find_package finds the build folder too.
function(deploy_install_interface name component)
  foreach(header IN LISTS ARGN)
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION include/deploy-compile/${folder} COMPONENT ${component})
  endforeach()
  export(EXPORT deploy-${name}-shared NAMESPACE deploy:: FILE deploy-${name}.cmake)
  install(EXPORT deploy-${name}-shared NAMESPACE deploy:: FILE deploy-${name}.cmake
          DESTINATION lib/cmake/deploy-compile COMPONENT ${component})
endfunction()

deploy_install_interface(runtime development
  runtime/Device.h runtime/Generator.h runtime/Sampler.h runtime/Session.h runtime/Tensor.h
  bundle/Bundle.h bundle/ElementType.h bundle/Manifest.h support/Error.h support/Interrupt.h)
if(DEPLOY_BUILD_COMPILER)
  deploy_install_interface(compiler compiler-library compiler/Compile.h compiler/ModelSession.h)
endif()

set(config ${PROJECT_BINARY_DIR}/deploy-compile-config)
file(CONFIGURE OUTPUT ${config}.cmake @ONLY CONTENT [[
include(${CMAKE_CURRENT_LIST_DIR}/deploy-runtime.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/deploy-compiler.cmake OPTIONAL)
# The plugin for ONNX Runtime, if it is installed.
find_file(DEPLOY_PROVIDER_LIBRARY libonnxruntime_ep_deploy.so NO_DEFAULT_PATH NO_CACHE
          PATHS ${CMAKE_CURRENT_LIST_DIR}/bin ${CMAKE_CURRENT_LIST_DIR}/../..)
if(DEPLOY_PROVIDER_LIBRARY AND NOT TARGET deploy::provider)
  add_library(deploy::provider MODULE IMPORTED)
  set_target_properties(deploy::provider PROPERTIES IMPORTED_LOCATION ${DEPLOY_PROVIDER_LIBRARY})
endif()
]])
write_basic_package_version_file(${config}-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${config}.cmake ${config}-version.cmake
        DESTINATION lib/cmake/deploy-compile COMPONENT development)
