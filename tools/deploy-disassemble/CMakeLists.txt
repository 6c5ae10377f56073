find_package(CLI11 REQUIRED CONFIG)

deploy_library(deploy-core-programs SOURCES CorePrograms.cpp LINK deploy-xdna-formats)

deploy_program(deploy-disassemble
  SOURCES Main.cpp
  LINK deploy-core-programs deploy-isa deploy-support CLI11::CLI11)

deploy_unit_test(isa-public-binaries-test
  SOURCES test/PublicBinariesTest.cpp
  LINK deploy-core-programs deploy-isa deploy-support)
