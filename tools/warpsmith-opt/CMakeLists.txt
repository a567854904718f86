add_executable(warpsmith-opt Main.cpp ModelPasses.cpp)
target_link_libraries(warpsmith-opt PRIVATE
  GraphDialect
  GraphFusion
  GraphSimplify
  Import
  Oracle
  Pipeline
  Support
  SymDialect
)
warpsmith_use_mlir(warpsmith-opt)
