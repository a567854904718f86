warpsmith_tablegen(LowerPassesGenerated Passes.td Passes.h.inc "-gen-pass-decls -name Lower")

warpsmith_mlir_library(LowerPasses
  AllocateShared.cpp
  ApproximateMath.cpp
  Codes.cpp
  InlinePtx.cpp
  LowerElementwise.cpp
  LowerGlobal.cpp
  LowerLaunch.cpp
  LowerMma.cpp
  LowerQuantized.cpp
  LowerReductions.cpp
  LowerRings.cpp
  LowerShared.cpp
  LowerStructure.cpp
  LowerTmem.cpp
  LowerTmemRings.cpp
  Lowerable.cpp
  ScalarsToLlvm.cpp
  ThreadValues.cpp
  TileToNvvm.cpp
  LINK TileDialect)
