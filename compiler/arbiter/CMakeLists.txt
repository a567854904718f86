warpsmith_tablegen(ArbiterPassesGenerated Passes.td Passes.h.inc "-gen-pass-decls -name Arbiter")

warpsmith_mlir_library(Arbiter
  Arbiter.cpp
  Buckets.cpp
  Force.cpp
  KernelNames.cpp
  SchedulePass.cpp
  LINK Schedules)
