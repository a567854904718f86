add_subdirectory(graph)
add_subdirectory(lower)
add_subdirectory(schedules)
