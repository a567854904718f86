add_library(Driver STATIC Driver.cpp)
target_link_libraries(Driver PUBLIC CudaHeader Support ${CMAKE_DL_LIBS})

add_library(Manifest STATIC
  Expr.cpp
)
target_link_libraries(Manifest PUBLIC Support)
