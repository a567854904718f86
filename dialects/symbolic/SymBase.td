// The sym dialect, and the pieces with which other dialects hold a Dim.

#ifndef WARPSMITH_SYM_BASE_TD
#define WARPSMITH_SYM_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Sym_Dialect : Dialect {
  let name = "sym";
  let cppNamespace = "::warpsmith::sym";
  let summary = "Symbolic integers as attributes";
  let useDefaultAttributePrinterParser = 1;
}

// Parameters of types and attributes. They print as `seq + 1` and `[batch, seq]`.
def Sym_DimParameter : AttrOrTypeParameter<"::warpsmith::Dim", "a symbolic integer"> {
  let cppAccessorType = "const ::warpsmith::Dim &";
  let parser = "::warpsmith::sym::parseDim($_parser)";
  let printer = "::warpsmith::sym::printDim($_printer, $_self)";
}

// The storage owns the list: MLIR's allocator would never run the destructors of its elements.
def Sym_DimsParameter : AttrOrTypeParameter<"::warpsmith::sym::DimList", "symbolic integers"> {
  let cppAccessorType = "::llvm::ArrayRef<::warpsmith::Dim>";
  let parser = "::warpsmith::sym::parseDims($_parser)";
  let printer = "::warpsmith::sym::printDims($_printer, $_self)";
}

// As arguments of ops, these two are built from and read as Dims. In an assembly format,
// `custom<Dim>($offset)` and `custom<Dims>($domain)` print them bare.
def Sym_DimAttr : AttrDef<Sym_Dialect, "Dim"> {
  let mnemonic = "dim";
  let summary = "a symbolic integer";
  let description = [{
    ```mlir
    #sym.dim<128*i0 + floordiv(seq + 1, 2)>
    ```
  }];
  let parameters = (ins Sym_DimParameter:$value);
  let assemblyFormat = "`<` $value `>`";
  let returnType = "::warpsmith::Dim";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::warpsmith::sym::DimAttr::get($_builder.getContext(), $0)";
}

def Sym_DimsAttr : AttrDef<Sym_Dialect, "Dims"> {
  let mnemonic = "dims";
  let summary = "a list of symbolic integers";
  let description = [{
    ```mlir
    #sym.dims<[batch, past + seq, 64]>
    ```
  }];
  let parameters = (ins Sym_DimsParameter:$values);
  let assemblyFormat = "`<` $values `>`";
  let returnType = "::llvm::ArrayRef<::warpsmith::Dim>";
  let convertFromStorage = "$_self.getValues()";
  let constBuilderCall = "::warpsmith::sym::DimsAttr::get($_builder.getContext(), $0)";
}

#endif
