add_library(Ptxas STATIC
  Assembler.cpp
  Demangle.cpp
  Process.cpp
  PtxDigest.cpp
  PtxEffects.cpp
  PtxLexer.cpp
  PtxModule.cpp
  Report.cpp
  Toolkit.cpp
)
target_link_libraries(Ptxas PUBLIC ArchTables Support PRIVATE LlvmReaders)
warpsmith_precompile(Ptxas)
