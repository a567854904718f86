# Finds MLIR 22, links it statically, and defines the helpers that build against it.

# The link below relies on lld, and the precompiled header on Clang's own options.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "The compiler needs Clang and lld: configure a new folder with CC=clang-22 "
                      "CXX=clang++-22. With -DWARPSMITH_BUILD_COMPILER=OFF, GCC builds the runtime.")
endif()

find_package(MLIR 22.1 CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "MLIR 22 was not found. tools/dev/setup.sh installs it on Debian; elsewhere, set "
                      "MLIR_DIR. -DWARPSMITH_BUILD_COMPILER=OFF builds the runtime without it.")
endif()

# Debian's MLIR targets pull in the 150 MB libLLVM.so. Naming the archives instead gives one
# binary that runs on a host with no LLVM; lld takes only the members it needs, in any order.
function(warpsmith_find_llvm_archives variable)
  execute_process(
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-config --link-static --libfiles ${ARGN}
    OUTPUT_VARIABLE archives OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(archives)
  set(${variable} ${archives} PARENT_SCOPE)
endfunction()

# LLVM's readers of object files, DWARF and symbols, for code that needs nothing of MLIR.
warpsmith_find_llvm_archives(reader_archives object debuginfodwarf demangle)
add_library(LlvmReaders INTERFACE)
target_include_directories(LlvmReaders SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(LlvmReaders INTERFACE ${reader_archives} z zstd)

warpsmith_find_llvm_archives(llvm_archives nvptx passes irreader frontendopenmp linker bitwriter)
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
list(FILTER mlir_archives EXCLUDE REGEX "Test|CAPI|Tblgen|TableGen")

add_library(Mlir INTERFACE)
target_include_directories(Mlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS})
target_link_libraries(Mlir INTERFACE
  ${mlir_archives} ${llvm_archives} z zstd ${CMAKE_DL_LIBS} Support)
target_compile_options(Mlir INTERFACE -Wno-unused-parameter)
if(NOT CMAKE_BUILD_TYPE)
  # The time goes into LLVM's own archives; -O1 here halves the build and costs little.
  target_compile_options(Mlir INTERFACE -O1)
endif()

add_custom_target(Generated)

# Every file that sees MLIR uses one of two precompiled headers: Precompiled.h with either LLVM's
# dialects or the project's own.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
foreach(target PrecompiledNvvm PrecompiledDialects)
  add_library(${target} OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
  target_link_libraries(${target} PUBLIC Mlir)
  target_precompile_headers(${target} PRIVATE cmake/Precompiled.h)
endforeach()
target_precompile_headers(PrecompiledNvvm PRIVATE
  <mlir/Dialect/LLVMIR/NVVMDialect.h> <mlir/Transforms/DialectConversion.h>)
target_precompile_headers(PrecompiledDialects PRIVATE dialects/graph/OpKinds.h dialects/tile/TileOps.h)
add_dependencies(PrecompiledDialects Generated)

# warpsmith_tablegen(NAME TD [OUTPUT "mlir-tblgen arguments"]...)
function(warpsmith_tablegen name td)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN output arguments)
    separate_arguments(arguments)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${output})
    add_custom_command(OUTPUT ${output}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${arguments} --write-if-changed
              -I ${PROJECT_SOURCE_DIR} -I ${LLVM_INCLUDE_DIR} -d ${output}.d -o ${output}
              ${CMAKE_CURRENT_SOURCE_DIR}/${td}
      DEPENDS ${td}
      DEPFILE ${output}.d)
    list(APPEND outputs ${output})
  endwhile()
  add_custom_target(${name} DEPENDS ${outputs})
  add_dependencies(Generated ${name})
endfunction()

function(warpsmith_use_mlir target)
  target_link_libraries(${target} PUBLIC Mlir)
  # The dialects parse their own headers, as warnings and lint skip what is precompiled.
  if(CMAKE_CURRENT_SOURCE_DIR MATCHES "/(dialects/[a-z/]+|passes/lower|compiler/(emit|pipeline))$")
    target_precompile_headers(${target} REUSE_FROM PrecompiledNvvm)
  else()
    target_precompile_headers(${target} REUSE_FROM PrecompiledDialects)
  endif()
  # Executables would be built with -fPIE, which a header precompiled with -fPIC does not match.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${target} PRIVATE -fPIC)
  add_dependencies(${target} Generated)
endfunction()

# warpsmith_mlir_library(NAME SOURCE... [LINK LIBRARY...])
function(warpsmith_mlir_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${arg_LINK})
  warpsmith_use_mlir(${name})
endfunction()
