add_library(Support STATIC
  Crc32c.cpp
  ElementType.cpp
  Files.cpp
  FolderLock.cpp
  Format.cpp
  HostTensor.cpp
  Html.cpp
  MappedPages.cpp
  NarrowFloat.cpp
  Npy.cpp
  Parallel.cpp
  ScratchFolder.cpp
  Sha256.cpp
  TextTable.cpp
  WatchedFiles.cpp
)
target_include_directories(Support SYSTEM PUBLIC
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(Support PUBLIC Threads::Threads)
warpsmith_precompile(Support)
