# An ordinary CUDA project with the spill gate, against an installed Warpsmith:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build --target filters-pin-spills   # writes pins/, which you commit
#   ctest --test-dir build --output-on-failure
# Configure with -DCMAKE_CUDA_FLAGS=-maxrregcount=32 and build again to see the test fail.
cmake_minimum_required(VERSION 3.20)
set(CMAKE_CUDA_ARCHITECTURES 80 90)
project(Filters LANGUAGES CUDA)

add_library(filters filters.cu)
# Line information lets `warpsmith spills why` name source lines, and leaves the code as it is.
target_compile_options(filters PRIVATE -lineinfo)

find_package(Warpsmith 0.1 REQUIRED)
warpsmith_spill_gate(TARGET filters TABLES pins)
