find_package(GTest REQUIRED)

# warpsmith_unit_test(NAME SOURCE... [LINK LIBRARY...]) builds bin/unit/NAME, for lit or CTest.
function(warpsmith_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LINK} GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/unit)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_subdirectory(unit)
if(NOT WARPSMITH_BUILD_COMPILER)
  return()
endif()

add_subdirectory(compiler/targets/Inputs)
add_subdirectory(fuzz)

foreach(folder test test/unit)
  set(suite ${PROJECT_SOURCE_DIR}/${folder})
  configure_file(lit.site.cfg.py.in ${PROJECT_BINARY_DIR}/${folder}/lit.site.cfg.py @ONLY)
endforeach()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin/unit)
