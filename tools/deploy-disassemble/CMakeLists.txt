find_package(CLI11 REQUIRED CONFIG)

deploy_program(deploy-disassemble
  SOURCES Main.cpp
  LINK deploy-isa deploy-support deploy-xdna-formats CLI11::CLI11)
