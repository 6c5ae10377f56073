deploy_library(deploy-support SOURCES File.cpp FileKind.cpp Interrupt.cpp)

deploy_unit_test(support-test SOURCES test/TextTest.cpp LINK deploy-support)
