deploy_library(deploy-xdna-array SOURCES Descriptor.cpp RegisterDecoder.cpp Switch.cpp)

deploy_unit_test(array-test
  SOURCES test/DescriptorTest.cpp test/RegistersTest.cpp
  LINK deploy-xdna-array)
