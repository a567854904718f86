warpsmith_mlir_library(Tuner
  Agenda.cpp
  Contest.cpp
  Shortlist.cpp
  Supervisor.cpp
  Tuner.cpp
  LINK Pipeline)
