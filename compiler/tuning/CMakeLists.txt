add_library(TuningRecords STATIC Records.cpp)
target_link_libraries(TuningRecords PUBLIC Support PRIVATE nlohmann_json::nlohmann_json)

warpsmith_mlir_library(Tuner
  Agenda.cpp
  Contest.cpp
  Shortlist.cpp
  Supervisor.cpp
  Tuner.cpp
  LINK Pipeline)
