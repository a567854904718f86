add_library(Support INTERFACE)
target_link_libraries(Support INTERFACE fmt::fmt-header-only)
