add_library(Spills STATIC
  Comparison.cpp
  ComparisonPage.cpp
  ComparisonText.cpp
  Diff.cpp
  EntryNames.cpp
  Gate.cpp
  JitLocal.cpp
  Outline.cpp
  OutlineDiff.cpp
  PinTable.cpp
  Printing.cpp
  Source.cpp
  Survey.cpp
)
target_link_libraries(Spills PUBLIC CompileCache Loader ReportJson TargetSelection)
warpsmith_precompile(Spills)
