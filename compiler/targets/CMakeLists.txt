add_library(TargetSelection STATIC Selection.cpp)
target_link_libraries(TargetSelection PUBLIC ArchTables PRIVATE Driver)
