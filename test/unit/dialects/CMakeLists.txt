warpsmith_unit_test(DimTest DimTest.cpp LINK SymDialect)
