warpsmith_mlir_library(Pipeline
  Compilation.cpp
  Kernels.cpp
  Session.cpp
  LINK Arbiter CompileCache Emit GraphFusion GraphSimplify Import LowerPasses Plan)
target_compile_definitions(Pipeline PRIVATE WARPSMITH_VERSION="${PROJECT_VERSION}")
