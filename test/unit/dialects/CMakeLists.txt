warpsmith_unit_test(DimTest DimTest.cpp LINK SymDialect)
warpsmith_unit_test(OpKindEvaluationTest OpKindEvaluationTest.cpp LINK GraphEvaluate)
warpsmith_unit_test(LayoutTest LayoutTest.cpp LINK TileDialect)
