deploy_library(deploy-emulator-core SOURCES DataMemory.cpp)
