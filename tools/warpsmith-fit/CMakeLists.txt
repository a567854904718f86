add_executable(warpsmith-fit CostTable.cpp Fit.cpp Main.cpp)
target_link_libraries(warpsmith-fit PRIVATE Pipeline)
target_compile_definitions(warpsmith-fit PRIVATE
  COST_FOLDER="${PROJECT_SOURCE_DIR}/arch-tables/cost")
warpsmith_use_mlir(warpsmith-fit)
