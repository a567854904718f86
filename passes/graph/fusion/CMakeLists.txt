warpsmith_tablegen(FusionGenerated Passes.td Passes.h.inc -gen-pass-decls)

warpsmith_mlir_library(GraphFusion
  AbsorbFeeders.cpp
  Accesses.cpp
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
  MergeGated.cpp
  MergePrologues.cpp
  MergeSegments.cpp
  MergeSiblings.cpp
  MoveLengthToDevice.cpp
  PackCodes.cpp
  PackWeights.cpp
  Passes.cpp
  PickColumns.cpp
  Plan.cpp
  PlanMemory.cpp
  Prepare.cpp
  Residence.cpp
  ScalarBuilder.cpp
  SplitReductions.cpp
  Zones.cpp
  LINK GraphDialect GraphEvaluate)
