warpsmith_tablegen(FusionGenerated Passes.td Passes.h.inc -gen-pass-decls)

warpsmith_mlir_library(GraphFusion
  AbsorbFeeders.cpp
  AlignFactors.cpp
  BodyEmitter.cpp
  Boundaries.cpp
  Buffers.cpp
  ConstantColumns.cpp
  Dequantization.cpp
  Domains.cpp
  Draft.cpp
  Feeds.cpp
  FindAttention.cpp
  FindQuantized.cpp
  Fuse.cpp
  GrowCaches.cpp
  IndexMaps.cpp
  Masks.cpp
  MergeFeeders.cpp
  MergeProducts.cpp
  MergeSegments.cpp
  MergeSiblings.cpp
  PackWeights.cpp
  Passes.cpp
  PickColumns.cpp
  Plan.cpp
  PlanMemory.cpp
  Prepare.cpp
  Residence.cpp
  ScalarBuilder.cpp
  SplitReductions.cpp
  LINK GraphDialect GraphEvaluate)
