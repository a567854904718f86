add_subdirectory(symbolic)
add_subdirectory(graph)
add_subdirectory(tile)
