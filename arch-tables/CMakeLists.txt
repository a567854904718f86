# Each table becomes a string literal that is parsed on first use.
foreach(table targets.tsv features.tsv cards.tsv tuning/h100.jsonl)
  file(READ ${table} text)
  file(CONFIGURE OUTPUT ${table}.inc CONTENT "R\"tsv(@text@)tsv\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
endforeach()

add_library(ArchTables STATIC
  Card.cpp
  EmbeddedTable.cpp
  Target.cpp
)
target_link_libraries(ArchTables PUBLIC Support)
