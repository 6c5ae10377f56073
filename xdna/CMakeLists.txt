add_subdirectory(numbers)
