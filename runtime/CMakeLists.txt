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
