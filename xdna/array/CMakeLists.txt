deploy_library(deploy-xdna-array SOURCES Descriptor.cpp Switch.cpp)
