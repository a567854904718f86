add_library(Sass STATIC
  sass/Control.cpp
  sass/Floats.cpp
  sass/Integers.cpp
  sass/Listing.cpp
  sass/Memory.cpp
  sass/Translate.cpp
  sass/Writer.cpp
)
target_link_libraries(Sass PUBLIC Support)
warpsmith_precompile(Sass)

# It is apart from what needs MLIR, so that its inner loops are fully optimised.
add_library(Recover STATIC
  KernelCode.cpp
  Printing.cpp
  Readings.cpp
  Recover.cpp
  read/Coverage.cpp
  read/Exponents.cpp
  read/Fit.cpp
  read/Formula.cpp
  read/Pointwise.cpp
  read/Products.cpp
  read/Softmax.cpp
  trace/BitRules.cpp
  trace/BlockTrace.cpp
  trace/FloatRules.cpp
  trace/Instrumentation.cpp
  trace/MemoryRules.cpp
  trace/Site.cpp
  trace/Tape.cpp
  trace/Terms.cpp
  trace/Tracer.cpp
  trace/Value.cpp
  trace/WarpRules.cpp
)
target_link_libraries(Recover PUBLIC CudaBinary Description LlvmReaders Ptxas Sass Simulator)
# As in the simulator, registers are read as many types.
target_compile_options(Recover PRIVATE -fno-strict-aliasing)
warpsmith_precompile(Recover)

warpsmith_mlir_library(Retarget Contrast.cpp Graph.cpp Original.cpp LINK Import Loader Recover Trial)
