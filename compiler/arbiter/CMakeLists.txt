warpsmith_tablegen(ArbiterPassesGenerated Passes.td Passes.h.inc "-gen-pass-decls -name Arbiter")

warpsmith_mlir_library(Arbiter
  Arbiter.cpp
  Buckets.cpp
  CustomKernel.cpp
  Explanation.cpp
  Force.cpp
  KernelNames.cpp
  Measurements.cpp
  RecordKeys.cpp
  Requests.cpp
  SchedulePass.cpp
  LINK GraphEvaluate Ptxas Schedules TuningRecords)
