warpsmith_tablegen(SimplifyGenerated Passes.td Passes.h.inc "-gen-pass-decls -name Simplification")

warpsmith_mlir_library(GraphSimplify
  ConstantFolder.cpp
  Maps.cpp
  Simplify.cpp
  Views.cpp
  Weights.cpp
  LINK GraphEvaluate)
