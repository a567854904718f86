warpsmith_mlir_library(Emit Nvptx.cpp LINK ArchTables)
