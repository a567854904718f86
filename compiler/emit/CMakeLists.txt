warpsmith_mlir_library(Emit Nvptx.cpp PtxVersion.cpp LINK ArchTables)
