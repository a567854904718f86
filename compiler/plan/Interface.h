// The part of a manifest that all targets share: symbols, tensors, constraints and weights.

#pragma once

#include "compiler/bundle/BundleWriter.h"
#include "dialects/graph/Storage.h"

namespace warpsmith::plan {

/// Refuses a type that a bundle cannot hold.
ElementType storedType(mlir::Type type);

/// The name of the node that a control op comes from.
std::string sourceNodeOf(mlir::Operation *control);

/// Writes a fused model's interface into a manifest, and translates Dims and tensors for it.
class Interface {
public:
  Interface(mlir::func::FuncOp model, bundle::BundleContents &contents);

  runtime::ExprTable &exprs() { return contents.manifest.exprs; }
  runtime::ExprId expr(const Dim &value);
  uint32_t indexOf(llvm::StringRef symbol) const;
  /// Whether the expression mentions a symbol that the run sets.
  bool isUnforeseen(runtime::ExprId id);
  runtime::Constraint describe(graph::RequireAttr requirement);
  runtime::Pointer addressOf(graph::ConstantOp weight) const {
    return {runtime::BufferKind::Weight, weights.at(weight)};
  }
  /// The address of the input that holds the caches' length.
  runtime::Pointer addressOfLength() const {
    return {runtime::BufferKind::Input, uint32_t(contents.manifest.inputs.size() - 1)};
  }

private:
  runtime::ExprId expr(const Atom &atom);
  runtime::Tensor describe(std::string name, mlir::Type type);
  void addSymbols(mlir::func::FuncOp model);
  void addWeights(mlir::func::FuncOp model);
  void defineCacheSymbols(mlir::func::FuncOp model);
  void describeCaches(mlir::func::FuncOp model);

  bundle::BundleContents &contents;
  llvm::DenseMap<mlir::Operation *, uint32_t> weights;
  /// The symbols that the manifest has as expressions.
  llvm::StringMap<runtime::ExprId> derived;
  std::vector<bool> unforeseen;
};

} // namespace warpsmith::plan
