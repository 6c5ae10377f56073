deploy_library(deploy-xdna-array SOURCES Descriptor.cpp RegisterDecoder.cpp Switch.cpp)
