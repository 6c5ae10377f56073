find_package(CLI11 REQUIRED CONFIG)

deploy_program(deploy-compile MLIR
  SOURCES Main.cpp Summary.cpp
  LINK deploy-compiler CLI11::CLI11)
