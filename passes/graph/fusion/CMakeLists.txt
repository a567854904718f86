warpsmith_tablegen(FusionGenerated Passes.td Passes.h.inc -gen-pass-decls)

warpsmith_mlir_library(GraphFusion
  BodyEmitter.cpp
  Buffers.cpp
  Domains.cpp
  Draft.cpp
  Fuse.cpp
  IndexMaps.cpp
  MergeProducts.cpp
  PackWeights.cpp
  Passes.cpp
  Plan.cpp
  PlanMemory.cpp
  Prepare.cpp
  Residence.cpp
  ScalarBuilder.cpp
  LINK GraphDialect GraphEvaluate)
