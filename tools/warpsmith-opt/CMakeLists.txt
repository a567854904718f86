add_executable(warpsmith-opt BuildEveryCandidate.cpp Main.cpp ModelPasses.cpp)
target_link_libraries(warpsmith-opt PRIVATE
  GraphDialect
  GraphEvaluate
  GraphPasses
  Import
  Pipeline
  Support
  SymDialect
)
warpsmith_use_mlir(warpsmith-opt)
