warpsmith_unit_test(RuntimeTest BundleTest.cpp ModelTest.cpp Sample.cpp FakeDriver.cpp
  LINK BundleWriter Loader)
