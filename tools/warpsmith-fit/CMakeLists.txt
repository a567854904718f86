add_executable(warpsmith-fit Constants.cpp Fit.cpp Main.cpp)
target_link_libraries(warpsmith-fit PRIVATE Pipeline)
warpsmith_use_mlir(warpsmith-fit)
