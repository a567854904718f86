warpsmith_tablegen(SymGenerated SymBase.td
  SymDialect.h.inc -gen-dialect-decls
  SymDialect.cpp.inc -gen-dialect-defs
  SymAttrs.h.inc -gen-attrdef-decls
  SymAttrs.cpp.inc -gen-attrdef-defs)

warpsmith_mlir_library(SymDialect Dim.cpp DimArithmetic.cpp DimSyntax.cpp Ranges.cpp SymDialect.cpp
  TrimRange.cpp)
