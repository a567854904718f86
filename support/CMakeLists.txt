add_library(Support STATIC
  Crc32c.cpp
  ElementType.cpp
  Files.cpp
  FolderLock.cpp
  HostTensor.cpp
  MappedPages.cpp
  NarrowFloat.cpp
  Npy.cpp
  Parallel.cpp
  ScratchFolder.cpp
  Sha256.cpp
  TextTable.cpp
  WatchedFiles.cpp
)
target_link_libraries(Support PUBLIC fmt::fmt-header-only Threads::Threads)
