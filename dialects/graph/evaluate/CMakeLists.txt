warpsmith_mlir_library(GraphEvaluate
  Array.cpp
  BlockEvaluator.cpp
  Evaluate.cpp
  KnownElement.cpp
  OpKinds.cpp
  Primitives.cpp
  Reader.cpp
  Recurrence.cpp
  ScalarOps.cpp
  Symbolic.cpp
  LINK GraphDialect Support)
