warpsmith_mlir_library(Trial
  Operands.cpp
  Rig.cpp
  Trial.cpp
  TrialSizes.cpp
  LINK Comparison Loader Plan)
