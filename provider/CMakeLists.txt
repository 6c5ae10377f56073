# libonnxruntime_ep_deploy.so, the plugin for ONNX Runtime.
find_package(Protobuf REQUIRED CONFIG)
find_package(ONNX REQUIRED CONFIG)
find_package(onnxruntime REQUIRED CONFIG)
add_library(deploy-provider MODULE)
deploy_configure_target(deploy-provider
  SOURCES Capability.cpp ContextNode.cpp HostGraph.cpp Kernel.cpp Plugin.cpp Provider.cpp Settings.cpp
  LINK deploy-compiler onnxruntime::onnxruntime)
deploy_use_frontend_header(deploy-provider)
# Plugin.cpp defines the one function that ONNX Runtime's library would give, so that is not needed.
# The plugin stays loaded, since threads and exit handlers may still refer to its code.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(deploy-provider PRIVATE
  LINKER:--version-script=${exports},--gc-sections,--as-needed,-z,nodelete)
set_target_properties(deploy-provider PROPERTIES
  OUTPUT_NAME onnxruntime_ep_deploy LINK_DEPENDS ${exports})
if(TARGET deploy-xrt)
  add_dependencies(deploy-provider deploy-xrt)
endif()

# Its host may have loaded an older C++ library, so even the copy in bin/ has private libraries.
set(plugin bin/libonnxruntime_ep_deploy.so)
add_custom_command(TARGET deploy-provider POST_BUILD BYPRODUCTS ${PROJECT_BINARY_DIR}/${plugin}
  COMMAND ${CMAKE_COMMAND} -E rm -f ${PROJECT_BINARY_DIR}/${plugin}
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:deploy-provider> ${PROJECT_BINARY_DIR}/${plugin})
if(DEPLOY_VENDOR)
  add_custom_command(TARGET deploy-provider POST_BUILD
    COMMAND ${DEPLOY_VENDOR} ${PROJECT_BINARY_DIR} ${plugin})
endif()
add_dependencies(programs deploy-provider)

# The package that finds it, as build/python/ has it.
set(package ${PROJECT_BINARY_DIR}/python/onnxruntime_ep_deploy)
file(MAKE_DIRECTORY ${package})
file(RELATIVE_PATH source ${package} ${CMAKE_CURRENT_SOURCE_DIR}/onnxruntime_ep_deploy/__init__.py)
file(CREATE_LINK ${source} ${package}/__init__.py SYMBOLIC)
file(CREATE_LINK ../../bin ${package}/lib SYMBOLIC)

deploy_unit_test(provider-test SOURCES test/ProviderTest.cpp
  LINK deploy-support onnxruntime::onnxruntime ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf
  DEPENDS deploy-provider)
if(DEPLOY_BUILD_TESTS)
  target_compile_definitions(provider-test PRIVATE DEPLOY_PROVIDER="${PROJECT_BINARY_DIR}/${plugin}")
endif()
