add_executable(run_bundle run_bundle.c)
target_link_libraries(run_bundle PRIVATE libwarpsmith)
