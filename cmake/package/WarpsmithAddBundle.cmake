# warpsmith_add_bundle(NAME MODEL file TARGETS sm_86... [OPTIONS word...] [DEPENDS file...])
#
# Adds the target NAME, which compiles the model to NAME.ws in the current binary folder, and sets
# NAME_BUNDLE to that path. OPTIONS go to `warpsmith compile`. List external data under DEPENDS.
function(warpsmith_add_bundle name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" MODEL "TARGETS;OPTIONS;DEPENDS")
  if(NOT arg_MODEL OR NOT arg_TARGETS OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "warpsmith_add_bundle(${name}) takes MODEL file TARGETS target...")
  endif()
  if(NOT WARPSMITH_EXECUTABLE)
    message(FATAL_ERROR "The warpsmith program was not found; name it in WARPSMITH_EXECUTABLE")
  endif()

  get_filename_component(model ${arg_MODEL} ABSOLUTE)
  list(JOIN arg_TARGETS , targets)
  set(bundle ${CMAKE_CURRENT_BINARY_DIR}/${name}.ws)
  # CMake deletes a rule's first output when the rule changes, and without its manifest the folder
  # would be no bundle, and would not be replaced.
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${name}.stamp)
  add_custom_command(OUTPUT ${stamp} ${bundle}/manifest.json
    COMMAND ${WARPSMITH_EXECUTABLE} compile ${model} --target ${targets} ${arg_OPTIONS} -o ${bundle}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    DEPENDS ${model} ${WARPSMITH_EXECUTABLE} ${arg_DEPENDS}
    COMMENT "Compiling ${name}.ws for ${targets}"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS ${stamp})
  set_target_properties(${name} PROPERTIES ADDITIONAL_CLEAN_FILES ${bundle})
  set(${name}_BUNDLE ${bundle} PARENT_SCOPE)
endfunction()
