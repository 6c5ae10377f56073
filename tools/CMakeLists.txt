add_subdirectory(deploy-run)
if(DEPLOY_BUILD_COMPILER)
  add_subdirectory(deploy-opt)
endif()
if(TARGET deploy-backend)
  deploy_library(deploy-compiler MLIR
    SOURCES Compile.cpp
    LINK deploy-backend deploy-check deploy-frontend deploy-host)
  add_subdirectory(deploy-compile)
endif()
add_subdirectory(deploy-disassemble)
