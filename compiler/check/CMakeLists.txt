warpsmith_mlir_library(Comparison Budget.cpp Comparison.cpp LINK GraphEvaluate Support)

warpsmith_mlir_library(Check
  Check.cpp
  DrawInputs.cpp
  Oracle.cpp
  LINK BundleWriter Comparison Loader Pipeline)
