add_subdirectory(warpsmith)
add_subdirectory(warpsmith-opt)
add_subdirectory(warpsmith-fit)
