find_package(CLI11 REQUIRED)

add_executable(warpsmith
  Command.cpp
  Main.cpp
)
target_compile_definitions(warpsmith PRIVATE WARPSMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpsmith PRIVATE
  CLI11::CLI11
  Support
)
