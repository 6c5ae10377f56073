if(TARGET deploy-script-runner)
  deploy_program(kernel-rates MLIR SOURCES KernelRates.cpp LINK deploy-script-runner)
endif()
