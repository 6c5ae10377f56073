deploy_library(deploy-support SOURCES File.cpp Interrupt.cpp)
