warpsmith_mlir_library(GraphEvaluate
  Array.cpp
  Evaluate.cpp
  Primitives.cpp
  ScalarOps.cpp
  LINK GraphDialect)
