# Machine code does not record ptxas's warnings, so they are kept as each of the target's objects is
# built. Appends the options that name those objects to the list `options_name`.
function(_warpsmith_record_warnings target options_name)
  get_target_property(imported ${target} IMPORTED)
  get_target_property(aliased ${target} ALIASED_TARGET)
  if(imported OR aliased)
    return()
  endif()
  get_property(launcher TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER)
  set_property(TARGET ${target}
    PROPERTY CUDA_COMPILER_LAUNCHER ${WARPSMITH_EXECUTABLE} spills record -- ${launcher})
  set(objects $<TARGET_OBJECTS:${target}>)
  set(options "$<$<BOOL:${objects}>:--object=$<JOIN:${objects},$<SEMICOLON>--object=>>")

  # With link-time optimisation, ptxas runs in the device link.
  get_target_property(separable ${target} CUDA_SEPARABLE_COMPILATION)
  if(separable)
    get_property(launcher TARGET ${target} PROPERTY RULE_LAUNCH_LINK)
    set_property(TARGET ${target}
      PROPERTY RULE_LAUNCH_LINK "\"${WARPSMITH_EXECUTABLE}\" spills record -- ${launcher}")
    get_target_property(folder ${target} BINARY_DIR)
    string(APPEND folder /CMakeFiles/${target}.dir)
    if(CMAKE_CONFIGURATION_TYPES)
      string(APPEND folder /$<CONFIG>)
    endif()
    list(APPEND options "--object=${folder}/cmake_device_link.o")
  endif()
  set(${options_name} ${${options_name}} ${options} PARENT_SCOPE)
endfunction()

# warpsmith_spill_gate(TARGET target TABLES folder [OPTIONS word...])
#
# Gates the kernels that a library or a program was built with. Adds the test TARGET-spills, and the
# target TARGET-pin-spills, which takes its reason from the environment variable WARPSMITH_REASON.
# OPTIONS go to both `warpsmith spills check` and `pin`. Each target needs a folder of its own.
function(warpsmith_spill_gate)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "TARGET;TABLES" OPTIONS)
  if(NOT DEFINED arg_TABLES OR NOT TARGET "${arg_TARGET}" OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "warpsmith_spill_gate takes TARGET, which must exist already, and TABLES")
  endif()
  if(NOT WARPSMITH_EXECUTABLE)
    message(FATAL_ERROR "The warpsmith program was not found; name it in WARPSMITH_EXECUTABLE")
  endif()

  get_filename_component(tables "${arg_TABLES}" ABSOLUTE)
  get_property(taken GLOBAL PROPERTY WARPSMITH_SPILL_TABLES)
  if(tables IN_LIST taken AND NOT "--partial" IN_LIST arg_OPTIONS)
    message(FATAL_ERROR "Another target has its tables in ${tables}, and each would remove the "
                        "other's rows. Name another folder, or give both OPTIONS --partial")
  endif()
  set_property(GLOBAL APPEND PROPERTY WARPSMITH_SPILL_TABLES "${tables}")

  get_target_property(type ${arg_TARGET} TYPE)
  if(type STREQUAL "OBJECT_LIBRARY")
    set(arguments $<TARGET_OBJECTS:${arg_TARGET}>)
  else()
    set(arguments $<TARGET_FILE:${arg_TARGET}>)
  endif()
  _warpsmith_record_warnings(${arg_TARGET} arguments)
  list(APPEND arguments --tables "${tables}" ${arg_OPTIONS})

  add_test(NAME ${arg_TARGET}-spills
    COMMAND ${WARPSMITH_EXECUTABLE} spills check ${arguments} COMMAND_EXPAND_LISTS)
  set_tests_properties(${arg_TARGET}-spills PROPERTIES LABELS spills)
  add_custom_target(${arg_TARGET}-pin-spills
    COMMAND ${WARPSMITH_EXECUTABLE} spills pin ${arguments} COMMAND_EXPAND_LISTS VERBATIM)
  add_dependencies(${arg_TARGET}-pin-spills ${arg_TARGET})

  # CTest would pass without running the test unless testing is on in every folder down to this one.
  set(folder "${CMAKE_CURRENT_SOURCE_DIR}")
  while(folder)
    cmake_language(DEFER DIRECTORY "${folder}" CALL enable_testing)
    get_property(folder DIRECTORY "${folder}" PROPERTY PARENT_DIRECTORY)
  endwhile()
endfunction()
