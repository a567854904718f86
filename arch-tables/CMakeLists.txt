# Each table becomes a string literal that the library parses on first use.
foreach(table targets features cards)
  file(READ ${table}.tsv text)
  file(CONFIGURE OUTPUT ${table}.tsv.inc CONTENT "R\"tsv(@text@)tsv\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table}.tsv)
endforeach()

add_library(ArchTables STATIC
  Card.cpp
  EmbeddedTable.cpp
  Target.cpp
)
target_link_libraries(ArchTables PUBLIC Support)
