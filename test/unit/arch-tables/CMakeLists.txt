warpsmith_unit_test(ArchTablesTest ProbeTest.cpp TargetTest.cpp LINK Ptxas)
