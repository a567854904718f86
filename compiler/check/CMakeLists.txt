warpsmith_mlir_library(Check
  Check.cpp
  DrawInputs.cpp
  IndexUse.cpp
  Logits.cpp
  Oracle.cpp
  PrimeCaches.cpp
  Sensitivity.cpp
  LINK BundleWriter Loader Pipeline)
