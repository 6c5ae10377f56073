deploy_program(deploy-opt MLIR SOURCES Main.cpp LINK MLIROptLib deploy-compiler)

if(DEPLOY_BUILD_TESTS)
  add_test(NAME lit
    COMMAND lit --succinct --verbose --param build=${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
endif()
