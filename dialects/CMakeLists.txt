add_subdirectory(symbolic)
