warpsmith_unit_test(PtxasTest CacheTest.cpp PtxasTest.cpp LINK CompileCache)
warpsmith_unit_test(BucketsTest BucketsTest.cpp LINK Arbiter)
