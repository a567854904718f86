warpsmith_mlir_library(Comparison Budget.cpp Comparison.cpp Substance.cpp LINK GraphEvaluate Support)

warpsmith_mlir_library(Check
  Check.cpp
  DrawInputs.cpp
  IndexUse.cpp
  Oracle.cpp
  PrimeCaches.cpp
  Sensitivity.cpp
  LINK BundleWriter Comparison Loader Pipeline)
