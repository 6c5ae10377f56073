add_subdirectory(kernel)
add_subdirectory(nn)
