add_executable(warpsmith-opt BuildEveryCandidate.cpp HostOracle.cpp Main.cpp ModelPasses.cpp)
target_link_libraries(warpsmith-opt PRIVATE
  GraphDialect
  GraphEvaluate
  GraphFusion
  GraphSimplify
  Import
  Pipeline
  Support
  SymDialect
)
warpsmith_use_mlir(warpsmith-opt)
