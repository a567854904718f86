# Libraries that the parts without MLIR use. Only their headers are used, so the binaries travel alone.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

find_path(WARPSMITH_CUDA_INCLUDE cuda.h
  HINTS ${PROJECT_SOURCE_DIR}/build/cuda ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
  PATH_SUFFIXES include nvidia/cu13/include
  NO_CMAKE_FIND_ROOT_PATH
  REQUIRED)
add_library(CudaHeader INTERFACE)
target_include_directories(CudaHeader SYSTEM INTERFACE ${WARPSMITH_CUDA_INCLUDE})
