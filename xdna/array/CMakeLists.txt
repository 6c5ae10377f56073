find_package(nlohmann_json REQUIRED CONFIG)

deploy_library(deploy-xdna-array
  SOURCES CostsFile.cpp Descriptor.cpp RegisterDecoder.cpp Router.cpp Switch.cpp
  LINK deploy-support)
target_link_libraries(deploy-xdna-array PRIVATE nlohmann_json::nlohmann_json)

deploy_unit_test(array-test
  SOURCES test/DescriptorTest.cpp test/RegistersTest.cpp
  LINK deploy-xdna-array)
