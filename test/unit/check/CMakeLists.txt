warpsmith_unit_test(CheckTest CheckTest.cpp LINK Check Simulator)
target_compile_definitions(CheckTest PRIVATE INPUTS="${PROJECT_SOURCE_DIR}/test/check/Inputs")
