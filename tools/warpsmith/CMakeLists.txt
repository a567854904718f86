find_package(CLI11 REQUIRED)

add_executable(warpsmith
  Bench.cpp
  BenchInputs.cpp
  BenchPage.cpp
  BundleSummary.cpp
  Check.cpp
  Checkpoint.cpp
  Command.cpp
  Compile.cpp
  CompileArguments.cpp
  Devices.cpp
  Diff.cpp
  Explain.cpp
  FatalErrors.cpp
  Inspect.cpp
  Main.cpp
  Retarget.cpp
  Run.cpp
  Spills.cpp
  SpillsWhy.cpp
  SurveyArguments.cpp
  Targets.cpp
  TensorFolder.cpp
  Tune.cpp
)
target_compile_definitions(warpsmith PRIVATE WARPSMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpsmith PRIVATE
  Check
  CLI11::CLI11
  Loader
  Pipeline
  Retarget
  Simulator
  Spills
  Support
  Tuner
)
warpsmith_use_mlir(warpsmith)
