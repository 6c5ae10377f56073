deploy_program(deploy-opt MLIR
  SOURCES Main.cpp
  LINK
    MLIROptLib
    MLIRTransforms
    deploy-aie2p
    deploy-kernel
    deploy-midend
    deploy-nn
)

if(DEPLOY_BUILD_TESTS)
  add_test(NAME lit
    COMMAND lit --succinct --verbose --param build=${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
endif()
