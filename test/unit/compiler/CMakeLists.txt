warpsmith_unit_test(PtxasTest CacheTest.cpp PtxasTest.cpp LINK CompileCache)
warpsmith_unit_test(BucketsTest BucketsTest.cpp LINK Arbiter)
warpsmith_unit_test(CheckTest CheckTest.cpp LINK Check Simulator)
target_compile_definitions(CheckTest PRIVATE INPUTS="${PROJECT_SOURCE_DIR}/test/compiler/check/Inputs")
