warpsmith_tablegen(TileBaseGenerated TileBase.td
  TileDialect.h.inc "-gen-dialect-decls -dialect=tile"
  TileDialect.cpp.inc "-gen-dialect-defs -dialect=tile"
  TileEnums.h.inc -gen-enum-decls
  TileEnums.cpp.inc -gen-enum-defs
  TileAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=tile"
  TileAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=tile"
  TileTypes.h.inc "-gen-typedef-decls -typedefs-dialect=tile"
  TileTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=tile")
warpsmith_tablegen(TileOpsGenerated TileOps.td
  TileOps.h.inc -gen-op-decls
  TileOps.cpp.inc -gen-op-defs)

warpsmith_mlir_library(TileDialect
  ComputeOps.cpp
  LaunchOps.cpp
  Layout.cpp
  MemoryOps.cpp
  QuantizedOps.cpp
  RingOps.cpp
  StructureOps.cpp
  TileDialect.cpp
  TileTypes.cpp
  TmemOps.cpp
  LINK ArchTables SymDialect)
