warpsmith_unit_test(PtxasTest CacheTest.cpp PtxasTest.cpp LINK CompileCache)
warpsmith_unit_test(NamesTest NamesTest.cpp LINK Spills)
warpsmith_unit_test(ArbiterTest BucketsTest.cpp SharedModelTest.cpp LINK Pipeline)
target_compile_definitions(ArbiterTest PRIVATE
  MODEL="${PROJECT_SOURCE_DIR}/test/compiler/tuning/Inputs/block.mlir")
warpsmith_unit_test(CheckTest CheckTest.cpp LINK Check Simulator)
target_compile_definitions(CheckTest PRIVATE INPUTS="${PROJECT_SOURCE_DIR}/test/compiler/check/Inputs")
