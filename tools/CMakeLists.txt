if(DEPLOY_BUILD_COMPILER)
  add_subdirectory(deploy-opt)
endif()
