warpsmith_unit_test(RuntimeTest BundleTest.cpp FaultTest.cpp ModelTest.cpp ReplayTest.cpp
  Sample.cpp FakeDriver.cpp LINK BundleWriter Loader nlohmann_json::nlohmann_json)

warpsmith_unit_test(CApiTest CApiTest.cpp LINK libwarpsmith)
target_compile_definitions(CApiTest PRIVATE
  FIXTURE="${PROJECT_SOURCE_DIR}/test/runtime/Inputs/format-1.ws")
add_dependencies(CApiTest warpsmith-sim)
