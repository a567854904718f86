warpsmith_mlir_library(Trial
  Budget.cpp
  Comparison.cpp
  Operands.cpp
  Rig.cpp
  Substance.cpp
  Trial.cpp
  TrialSizes.cpp
  LINK GraphEvaluate Loader Plan)
