add_subdirectory(numbers)
add_subdirectory(isa)
