deploy_program(deploy-compile MLIR
  SOURCES Main.cpp Summary.cpp
  LINK deploy-accuracy deploy-cli)
set_target_properties(deploy-compile PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(programs deploy-compile)
install(TARGETS deploy-compile)
