// The sym dialect: `#sym.dim` and `#sym.dims`, and the syntax of a Dim inside other dialects.

#pragma once

#include "dialects/symbolic/Dim.h"

#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

namespace warpsmith::sym {

/// How a type or attribute stores a list of Dims. Any list converts to it.
struct DimList : Dims {
  DimList() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  DimList(llvm::ArrayRef<Dim> dims) : Dims(dims) {}
  DimList(const llvm::SmallVectorImpl<Dim> &dims) : Dims(dims.begin(), dims.end()) {}
  DimList(const std::vector<Dim> &dims) : Dims(dims.begin(), dims.end()) {}
  // NOLINTEND(google-explicit-constructor)
  DimList(std::initializer_list<Dim> dims) : Dims(dims) {}

  friend llvm::hash_code hash_value(const DimList &dims) { // NOLINT(readability-identifier-naming)
    return llvm::hash_combine_range(dims);
  }
};

/// `2*seq + 1`
mlir::FailureOr<Dim> parseDim(mlir::AsmParser &parser);
void printDim(mlir::AsmPrinter &printer, const Dim &dim);

/// `[batch, 2*seq + 1]`
mlir::FailureOr<DimList> parseDims(mlir::AsmParser &parser);
void printDims(mlir::AsmPrinter &printer, llvm::ArrayRef<Dim> dims);

} // namespace warpsmith::sym

#include "dialects/symbolic/SymDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/symbolic/SymAttrs.h.inc"

// The directives `custom<Dim>` and `custom<Dims>`, which every dialect of the project can see.
namespace warpsmith {

mlir::ParseResult parseDim(mlir::AsmParser &parser, sym::DimAttr &attr);
void printDim(mlir::AsmPrinter &printer, mlir::Operation *op, sym::DimAttr attr);

mlir::ParseResult parseDims(mlir::AsmParser &parser, sym::DimsAttr &attr);
void printDims(mlir::AsmPrinter &printer, mlir::Operation *op, sym::DimsAttr attr);

} // namespace warpsmith
