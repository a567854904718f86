add_library(ReportJson STATIC Json.cpp)
target_link_libraries(ReportJson PUBLIC Manifest)
