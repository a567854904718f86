# Each table becomes a string literal that is parsed on first use.
foreach(table targets.tsv features.tsv cards.tsv tuning/h100.jsonl)
  file(READ ${table} text)
  file(CONFIGURE OUTPUT ${table}.inc CONTENT "R\"tsv(@text@)tsv\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
endforeach()

file(GLOB cost_tables CONFIGURE_DEPENDS cost/*.tsv)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cost_tables})
foreach(table ${cost_tables})
  cmake_path(GET table STEM card)
  file(READ ${table} text)
  string(APPEND entries "{\"${card}\", R\"tsv(${text})tsv\"},\n")
endforeach()
file(CONFIGURE OUTPUT cost/tables.inc CONTENT "@entries@" @ONLY)

# The H100's table declares the constants: `group.name` becomes a field of that group's struct.
file(READ cost/h100.tsv text)
foreach(group matmul attention attentionWgmma rows)
  string(REGEX MATCHALL "\n${group}\\.[^\t]+" fields "${text}")
  string(REPLACE "${group}." "double " fields "${fields}")
  file(CONFIGURE OUTPUT cost/${group}.inc CONTENT "@fields@;\n" @ONLY)
endforeach()
string(REGEX MATCHALL "\n[A-Za-z0-9.]+\t[0-9]" names "${text}")
# `plain` has all the fields of `matmul`, whether or not the table lists them.
list(FILTER names EXCLUDE REGEX "^\nplain\\.")
list(TRANSFORM names REPLACE "^\nmatmul(.*)" "\nmatmul\\1\nplain\\1")
string(REGEX REPLACE "\n([^\t]+)\t.;?" "{\"\\1\", &\\1},\n" names "${names}")
file(CONFIGURE OUTPUT cost/names.inc CONTENT "@names@" @ONLY)

add_library(ArchTables STATIC Card.cpp Costs.cpp EmbeddedTable.cpp Target.cpp)
target_link_libraries(ArchTables PUBLIC Support)
