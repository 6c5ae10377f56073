find_package(CLI11 REQUIRED CONFIG)

deploy_program(deploy-compile MLIR
  SOURCES Main.cpp Summary.cpp
  LINK deploy-compiler CLI11::CLI11)
set_target_properties(deploy-compile PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(programs deploy-compile)
install(TARGETS deploy-compile)
