# Language level, warnings and output folders shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# With no build type the code is optimised and keeps its assertions.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
# Designated initialisers that leave fields at their defaults are the house style.
add_compile_options(-Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_link_options(-fuse-ld=lld)
  # A precompiled header from ccache is valid whatever the files' times.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()

if(WARPSMITH_SANITIZERS)
  # MLIR's archives have no instrumented type information for `vptr` to look at.
  add_compile_options(-fsanitize=${WARPSMITH_SANITIZERS} -fno-sanitize=vptr
                      -fno-sanitize-recover=all -gline-tables-only)
  # Tests are over sooner than the optimiser would be; a fuzzer is not.
  if(NOT WARPSMITH_SANITIZERS MATCHES fuzzer)
    add_compile_options(-O0)
  endif()
  add_link_options(-fsanitize=${WARPSMITH_SANITIZERS})
endif()

# Headers are included by their path from the repository root.
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR})

# Precompiles fmt and the usual standard headers, for a large library that does not use MLIR.
function(warpsmith_precompile target)
  target_precompile_headers(${target} PRIVATE <fmt/format.h> <algorithm> <cmath> <filesystem>
    <functional> <map> <optional> <set> <span> <variant> <vector>)
endfunction()

# In depend mode, a miss does not run the preprocessor in addition to the compiler.
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()
