add_library(Support STATIC
  ElementType.cpp
  Files.cpp
  HostTensor.cpp
  NarrowFloat.cpp
  Npy.cpp
  Sha256.cpp
)
target_link_libraries(Support PUBLIC fmt::fmt-header-only)
