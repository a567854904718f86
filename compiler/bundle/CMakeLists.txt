add_library(BundleWriter STATIC BundleWriter.cpp SkimManifest.cpp)
target_link_libraries(BundleWriter PUBLIC Manifest PRIVATE nlohmann_json::nlohmann_json)
