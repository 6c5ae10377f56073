deploy_program(deploy-compile MLIR
  SOURCES Main.cpp
  LINK deploy-accuracy deploy-cli)
add_dependencies(programs deploy-compile)
