add_subdirectory(deploy-run)
if(DEPLOY_BUILD_COMPILER)
  deploy_library(deploy-compiler
    SOURCES Compile.cpp Report.cpp State.cpp
    LINK deploy-backend deploy-check deploy-frontend deploy-host)
  deploy_use_frontend_header(deploy-compiler)
  add_subdirectory(deploy-compile)
  add_subdirectory(deploy-opt)
endif()
add_subdirectory(deploy-disassemble)
