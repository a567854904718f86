add_subdirectory(runtime)
add_subdirectory(support)

if(WARPSMITH_BUILD_COMPILER)
  add_subdirectory(arch-tables)
  add_subdirectory(compiler)
  add_subdirectory(dialects)
  add_subdirectory(passes)
else()
  # The loader's tests write their own bundles, which takes no LLVM.
  add_subdirectory(${PROJECT_SOURCE_DIR}/compiler/bundle bundle)
endif()
