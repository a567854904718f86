add_library(CudaBinary STATIC
  Containers.cpp
  Cubin.cpp
  DataSearch.cpp
  Fatbin.cpp
  FunctionCode.cpp
  Image.cpp
  Kernel.cpp
  Lines.cpp
  Loops.cpp
  Parameters.cpp
  Program.cpp
  SavedRegisters.cpp
  Traffic.cpp
  Zip.cpp
)
# Linked statically, like LLVM, so that the program needs nothing more on a GPU host.
find_library(WARPSMITH_LZ4 liblz4.a REQUIRED)
target_link_libraries(CudaBinary PUBLIC Support PRIVATE LlvmReaders ${WARPSMITH_LZ4})
warpsmith_precompile(CudaBinary)
