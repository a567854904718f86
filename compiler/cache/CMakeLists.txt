add_library(CompileCache STATIC
  BuildIdentity.cpp
  Cache.cpp
)
target_link_libraries(CompileCache PUBLIC Ptxas)
target_link_options(CompileCache INTERFACE LINKER:--build-id)
