warpsmith_mlir_library(GraphQuantize
  Formats.cpp
  Quantize.cpp
  Weights.cpp
  LINK GraphFusion)
