add_library(BundleWriter STATIC BundleWriter.cpp)
target_link_libraries(BundleWriter PUBLIC Manifest)
