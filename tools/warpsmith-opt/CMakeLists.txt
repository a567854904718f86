add_executable(warpsmith-opt Main.cpp)
target_link_libraries(warpsmith-opt PRIVATE
  Support
)
warpsmith_use_mlir(warpsmith-opt)
