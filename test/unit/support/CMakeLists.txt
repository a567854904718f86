warpsmith_unit_test(SupportTest ElementTypeTest.cpp FilesTest.cpp InterruptTest.cpp LINK Support)
