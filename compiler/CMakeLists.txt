add_subdirectory(ptxas)
add_subdirectory(cache)
add_subdirectory(targets)
add_subdirectory(bundle)
