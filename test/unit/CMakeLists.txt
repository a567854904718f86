add_subdirectory(dialects)
add_subdirectory(runtime)
add_subdirectory(support)
