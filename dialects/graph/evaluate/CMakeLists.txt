warpsmith_mlir_library(GraphEvaluate
  Array.cpp
  Evaluate.cpp
  OpKinds.cpp
  Primitives.cpp
  ScalarOps.cpp
  Symbolic.cpp
  LINK GraphDialect Support)
