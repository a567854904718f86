add_subdirectory(fusion)
add_subdirectory(simplify)
