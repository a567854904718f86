add_library(Description STATIC Description.cpp Expression.cpp Invocation.cpp)
target_link_libraries(Description PUBLIC Manifest Support)
