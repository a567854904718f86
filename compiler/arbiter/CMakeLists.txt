add_library(TuningRecords STATIC Records.cpp)
target_link_libraries(TuningRecords PUBLIC Support PRIVATE nlohmann_json::nlohmann_json)

warpsmith_tablegen(ArbiterPassesGenerated Passes.td Passes.h.inc "-gen-pass-decls -name Arbiter")

warpsmith_mlir_library(Arbiter
  Arbiter.cpp
  Buckets.cpp
  CustomKernel.cpp
  DescribedLaunch.cpp
  Explanation.cpp
  Force.cpp
  KernelNames.cpp
  Measurements.cpp
  RecordKeys.cpp
  Requests.cpp
  SchedulePass.cpp
  LINK Description GraphEvaluate Ptxas Schedules TuningRecords)
