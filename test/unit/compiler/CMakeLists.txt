warpsmith_unit_test(PtxasTest CacheTest.cpp PtxasTest.cpp LINK CompileCache)
