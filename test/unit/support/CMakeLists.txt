warpsmith_unit_test(SupportTest ElementTypeTest.cpp FilesTest.cpp LINK Support)
