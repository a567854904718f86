add_subdirectory(warpsmith)
add_subdirectory(warpsmith-opt)
