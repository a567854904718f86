add_library(Driver STATIC Driver.cpp)
target_link_libraries(Driver PUBLIC CudaHeader Support ${CMAKE_DL_LIBS})

# The bundle format, which the compiler writes and the loader reads.
add_library(Manifest STATIC
  Bundle.cpp
  Expr.cpp
  ExprPrinting.cpp
  Json.cpp
  ManifestJson.cpp
  ManifestValidation.cpp
  Safetensors.cpp
)
target_link_libraries(Manifest PUBLIC Support PRIVATE nlohmann_json::nlohmann_json)

add_library(Loader STATIC
  Bindings.cpp
  CommandList.cpp
  Device.cpp
  Faults.cpp
  HostRun.cpp
  KernelGraph.cpp
  LoadedKernels.cpp
  Memory.cpp
  Model.cpp
  Placement.cpp
  Profile.cpp
  Replays.cpp
  Run.cpp
  TargetChoice.cpp
  TensorMaps.cpp
  TensorRef.cpp
  Timing.cpp
)
target_link_libraries(Loader PUBLIC ArchTables Driver Manifest)
warpsmith_precompile(Loader)

add_library(libwarpsmith SHARED CApi.cpp)
target_include_directories(libwarpsmith INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_definitions(libwarpsmith PRIVATE WARPSMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(libwarpsmith PRIVATE Loader)
target_link_options(libwarpsmith PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
set_target_properties(libwarpsmith PROPERTIES
  OUTPUT_NAME warpsmith
  EXPORT_NAME runtime
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
