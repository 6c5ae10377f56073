if(DEPLOY_BUILD_COMPILER)
  add_subdirectory(deploy-opt)
endif()
add_subdirectory(deploy-disassemble)
