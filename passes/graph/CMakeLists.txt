add_subdirectory(fusion)
