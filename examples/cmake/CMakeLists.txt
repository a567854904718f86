# An application that compiles its model as a build step, against an installed Warpsmith:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   build/run_bundle build/linear_relu.ws sim
cmake_minimum_required(VERSION 3.20)
project(Application LANGUAGES C)

find_package(Warpsmith 0.1 REQUIRED)

warpsmith_add_bundle(linear_relu
  MODEL ../linear_relu.mlir
  TARGETS sm_86 sm_90a
  OPTIONS --dim tokens=1..16)

add_executable(run_bundle ../run_bundle.c)
target_link_libraries(run_bundle PRIVATE Warpsmith::runtime)
