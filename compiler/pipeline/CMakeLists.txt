warpsmith_mlir_library(Pipeline
  Admission.cpp
  Compilation.cpp
  Guidance.cpp
  Kernels.cpp
  Session.cpp
  LINK Arbiter CompileCache Emit GraphPasses Import LowerPasses Plan Simulator Trial)
target_compile_definitions(Pipeline PRIVATE WARPSMITH_VERSION="${PROJECT_VERSION}")
