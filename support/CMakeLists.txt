add_library(Support STATIC
  ElementType.cpp
  Files.cpp
  NarrowFloat.cpp
  Sha256.cpp
)
target_link_libraries(Support PUBLIC fmt::fmt-header-only)
