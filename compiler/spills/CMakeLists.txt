add_library(Spills STATIC
  BuildWarnings.cpp
  Choice.cpp
  Comparison.cpp
  ComparisonPage.cpp
  ComparisonText.cpp
  Diff.cpp
  DisplayNames.cpp
  Duplicates.cpp
  EntryNames.cpp
  Gate.cpp
  Gather.cpp
  JitLocal.cpp
  Listing.cpp
  Markdown.cpp
  Outline.cpp
  OutlineDiff.cpp
  Pairing.cpp
  PinTable.cpp
  Printing.cpp
  PtxFigures.cpp
  Reassembly.cpp
  RegisterCap.cpp
  Remarks.cpp
  Source.cpp
  SourceList.cpp
  StableNames.cpp
  Survey.cpp
  TableFolder.cpp
  Triton.cpp
  WarningRecord.cpp
  Why.cpp
  WhyText.cpp
)
target_link_libraries(Spills PUBLIC CompileCache CudaBinary Loader ReportJson TargetSelection
                             PRIVATE LlvmReaders)
warpsmith_precompile(Spills)
