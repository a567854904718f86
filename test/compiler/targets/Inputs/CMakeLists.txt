add_library(MockDriver SHARED MockDriver.cpp MockDriverDefaults.cpp)
target_link_libraries(MockDriver PRIVATE CudaHeader fmt::fmt-header-only)
set_target_properties(MockDriver PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/mock-driver)
