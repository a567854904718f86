# The same objects serve the command line, linked in, and the runtime library, as a plug-in.
add_library(SimulatorObjects OBJECT
  Fault.cpp
  decode/Decoder.cpp
  decode/KernelBuilder.cpp
  driver/EntryPoints.cpp
  driver/Graphs.cpp
  driver/LaunchRules.cpp
  driver/Module.cpp
  driver/Settings.cpp
  instructions/Accessor.cpp
  instructions/Atomic.cpp
  instructions/Barrier.cpp
  instructions/Bits.cpp
  instructions/BulkCopy.cpp
  instructions/CodeTables.cpp
  instructions/Collective.cpp
  instructions/Compare.cpp
  instructions/Control.cpp
  instructions/Convert.cpp
  instructions/Families.cpp
  instructions/Float.cpp
  instructions/Integer.cpp
  instructions/MBarrier.cpp
  instructions/Matrix.cpp
  instructions/MatrixMove.cpp
  instructions/Memory.cpp
  instructions/Mma.cpp
  instructions/Move.cpp
  instructions/ScaledMma.cpp
  instructions/SpecialRegisters.cpp
  instructions/Tcgen05.cpp
  instructions/Tcgen05Descriptors.cpp
  instructions/Tcgen05Mma.cpp
  instructions/ThreadCopy.cpp
  instructions/Values.cpp
  instructions/Wgmma.cpp
  machine/Block.cpp
  machine/Cluster.cpp
  machine/GlobalMemory.cpp
  machine/Launch.cpp
  machine/MBarrier.cpp
  machine/SharedMemory.cpp
  machine/TensorMap.cpp
  machine/TensorMemory.cpp
  machine/Warp.cpp
  ptx/Lexer.cpp
  ptx/Literal.cpp
  ptx/Parser.cpp
  ptx/Syntax.cpp
  ptx/Type.cpp
)
target_link_libraries(SimulatorObjects PUBLIC ArchTables CudaHeader Support Threads::Threads)
# Registers and memory are read as many types, and only fma may skip a rounding.
target_compile_options(SimulatorObjects PRIVATE
  -fno-strict-aliasing -ffp-contract=off -fno-math-errno)
warpsmith_precompile(SimulatorObjects)

add_library(Simulator STATIC)
target_link_libraries(Simulator PUBLIC SimulatorObjects)

add_library(warpsmith-sim MODULE)
target_link_libraries(warpsmith-sim PRIVATE SimulatorObjects)
