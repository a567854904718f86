warpsmith_mlir_library(RandomModel RandomModel.cpp LINK GraphEvaluate)
warpsmith_unit_test(FusionTest FusionTest.cpp LINK GraphPasses RandomModel)
