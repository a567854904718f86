warpsmith_tablegen(NumericsGenerated Passes.td Passes.h.inc "-gen-pass-decls -name Numerics")

warpsmith_mlir_library(GraphNumerics
  Magnitudes.cpp
  Rescale.cpp
  RoundDecisions.cpp
  SetPrecision.cpp
  TensorRoles.cpp
  LINK GraphEvaluate)
