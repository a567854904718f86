warpsmith_mlir_library(Check
  Check.cpp
  Comparison.cpp
  DrawInputs.cpp
  Oracle.cpp
  LINK BundleWriter GraphEvaluate Loader Pipeline)
