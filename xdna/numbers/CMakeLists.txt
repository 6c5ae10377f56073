# The number formats are headers only.
deploy_unit_test(numbers-test SOURCES test/NumbersTest.cpp)
