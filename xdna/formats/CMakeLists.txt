find_package(OpenSSL REQUIRED COMPONENTS Crypto)

deploy_library(deploy-xdna-formats
  SOURCES Cdo.cpp CorePrograms.cpp InstructionStream.cpp Pdi.cpp StreamPrinter.cpp Xclbin.cpp
  LINK deploy-xdna-array OpenSSL::Crypto)

deploy_unit_test(formats-test
  SOURCES test/FormatsTest.cpp
  LINK deploy-xdna-formats deploy-support)
