add_subdirectory(dialects)
