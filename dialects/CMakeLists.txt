add_subdirectory(symbolic)
add_subdirectory(graph)
