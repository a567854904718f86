cmake_minimum_required(VERSION 3.25)
project(Warpsmith VERSION 0.1.0 LANGUAGES C CXX)

option(WARPSMITH_BUILD_COMPILER "Build the compiler and its tools (needs LLVM and MLIR 22)" ON)
option(WARPSMITH_BUILD_TESTS "Build the tests" ON)
set(WARPSMITH_SANITIZERS "" CACHE STRING "Clang's sanitizers to build with, as in address,undefined")

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(support)
add_subdirectory(arch-tables)
add_subdirectory(runtime)
add_subdirectory(simulator)

if(WARPSMITH_BUILD_COMPILER)
  include(cmake/Mlir.cmake)
  add_subdirectory(dialects)
  add_subdirectory(passes)
  add_subdirectory(compiler)
  add_subdirectory(tools)
endif()

if(WARPSMITH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(test)
endif()

include(cmake/Install.cmake)
