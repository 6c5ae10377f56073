add_subdirectory(numbers)
add_subdirectory(isa)
add_subdirectory(array)
add_subdirectory(formats)
