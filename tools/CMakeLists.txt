add_subdirectory(cli)
add_subdirectory(deploy-run)
if(DEPLOY_BUILD_COMPILER)
  add_subdirectory(report)
  deploy_library(deploy-compiler
    SOURCES Audit.cpp Compile.cpp State.cpp
    LINK deploy-backend deploy-check deploy-emulator deploy-evidence deploy-frontend deploy-host
         deploy-report)
  deploy_use_frontend_header(deploy-compiler)
  deploy_unit_test(evidence-page-test SOURCES test/EvidencePageTest.cpp
    LINK deploy-compiler deploy-self-test)
  if(DEPLOY_BUILD_TESTS)
    target_compile_definitions(evidence-page-test PRIVATE DEPLOY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  endif()
  add_subdirectory(accuracy)
  add_subdirectory(deploy-compile)
  add_subdirectory(deploy-opt)
endif()
add_subdirectory(deploy-disassemble)
