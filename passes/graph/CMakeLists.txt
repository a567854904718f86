add_subdirectory(fusion)
add_subdirectory(numerics)
add_subdirectory(quantize)
add_subdirectory(simplify)
