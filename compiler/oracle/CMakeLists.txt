warpsmith_mlir_library(Oracle Oracle.cpp LINK GraphEvaluate Support)
