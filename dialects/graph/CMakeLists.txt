warpsmith_tablegen(GraphGenerated GraphOps.td
  GraphDialect.h.inc "-gen-dialect-decls -dialect=graph"
  GraphDialect.cpp.inc "-gen-dialect-defs -dialect=graph"
  GraphEnums.h.inc -gen-enum-decls
  GraphEnums.cpp.inc -gen-enum-defs
  GraphTypes.h.inc "-gen-typedef-decls -typedefs-dialect=graph"
  GraphTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=graph"
  GraphAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=graph"
  GraphAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=graph"
  GraphOps.h.inc -gen-op-decls
  GraphOps.cpp.inc -gen-op-defs)

warpsmith_tablegen(OpKindsGenerated OpKinds.td
  OpKindInterfaces.h.inc -gen-op-interface-decls
  OpKindInterfaces.cpp.inc -gen-op-interface-defs
  OpKinds.h.inc -gen-op-decls
  OpKinds.cpp.inc -gen-op-defs)

warpsmith_tablegen(ControlGenerated Control.td
  Control.h.inc -gen-op-decls
  Control.cpp.inc -gen-op-defs)

warpsmith_mlir_library(GraphDialect
  Caches.cpp
  Checks.cpp
  Codes.cpp
  Constants.cpp
  Control.cpp
  Decisions.cpp
  ElementTypes.cpp
  GraphDialect.cpp
  Indexing.cpp
  Model.cpp
  Moments.cpp
  OpKinds.cpp
  Phases.cpp
  Primitives.cpp
  Recurrence.cpp
  RowStatistics.cpp
  Sequences.cpp
  Storage.cpp
  Unfold.cpp
  Views.cpp
  Windows.cpp
  LINK Support SymDialect)

add_subdirectory(evaluate)
