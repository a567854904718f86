add_executable(warpsmith-opt Main.cpp)
target_link_libraries(warpsmith-opt PRIVATE
  GraphDialect
  GraphFusion
  Support
  SymDialect
)
warpsmith_use_mlir(warpsmith-opt)
