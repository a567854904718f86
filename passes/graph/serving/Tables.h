// The small tables of integers that describe packed sequences.
//
// They are built from primitives, but only op-kinds can use them. So until fusion is done they are
// the model's last results, under the names below.

#pragma once

#include "passes/graph/rewrite/TensorBuilder.h"

namespace warpsmith::graph {

namespace table {

/// Those of a `SequencesAttr` and of a `PagesAttr`.
inline constexpr llvm::StringLiteral starts = "$starts", owners = "$owners";
inline constexpr llvm::StringLiteral lengths = "$lengths", pages = "$pages";
/// For each token: its position, and the page that is to hold it, which is out of range if none is.
inline constexpr llvm::StringLiteral positions = "$positions", homes = "$homes";
/// The mask's element for each packed token. As a result it is stored, and not gathered again for
/// each block of scores.
inline constexpr llvm::StringLiteral mask = "$mask";

} // namespace table

/// Makes `tensor` a result of the model.
void keepTable(mlir::func::FuncOp model, llvm::StringRef name, mlir::Value tensor);
/// Null if there is no such result.
mlir::Value findTable(mlir::func::FuncOp model, llvm::StringRef name);
/// The same, once its kernels come before `user`.
mlir::Value useTable(mlir::func::FuncOp model, llvm::StringRef name, mlir::Operation *user);
/// Removes those results, and the ops that only they needed.
void dropTables(mlir::func::FuncOp model);

/// Adds a last input. The caller must refuse a model that has the name already.
mlir::Value addInput(mlir::func::FuncOp model, llvm::StringRef name, TensorType type);
/// The input of this name, or null.
mlir::BlockArgument findInput(mlir::func::FuncOp model, llvm::StringRef name);
/// Gives the function the types of its arguments and of what it returns.
void updateType(mlir::func::FuncOp model);

/// Arithmetic on whole tensors of i64 and of booleans. Operands have one shape.
struct TableBuilder : TensorBuilder {
  using TensorBuilder::TensorBuilder;
  using Predicate = mlir::arith::CmpIPredicate;

  Value iota(const Dim &count);
  Value fill(llvm::ArrayRef<Dim> shape, const Dim &value);
  Value fillLike(Value x, const Dim &value) { return fill(shapeOf(x), value); }
  /// `vector` along one axis of `shape`, and repeated along the others.
  Value spread(Value vector, llvm::ArrayRef<Dim> shape, size_t axis);
  /// From integers to integers, floats or booleans, or from booleans to integers.
  Value convert(Value x, mlir::Type element);

  template <typename Op>
  Value integers(Value a, Value b) {
    return apply<Op>(elementTypeOf(a), {a, b});
  }
  Value add(Value a, Value b) { return integers<mlir::arith::AddIOp>(a, b); }
  Value subtract(Value a, Value b) { return integers<mlir::arith::SubIOp>(a, b); }
  Value clamp(Value x, const Dim &least, const Dim &most);
  Value compareEach(Value a, Predicate predicate, Value b);
  Value compare(Value a, Predicate predicate, const Dim &b) {
    return compareEach(a, predicate, fillLike(a, b));
  }
  Value isWithin(Value x, const Dim &least, const Dim &most);
  Value either(Value a, Value b) { return integers<mlir::arith::OrIOp>(a, b); }
  Value select(Value condition, Value a, Value b);
  /// `x`, and a fault with this message around it wherever `holds` does not.
  Value check(Value x, Value holds, llvm::StringRef before, llvm::StringRef after);

  Value scan(Value x) { return ScanOp::create(*this, x.getType(), x, rankOf(x) - 1); }
  /// The slices of `x` along its first axis that a vector names.
  Value takeRows(Value x, Value rows);
};

} // namespace warpsmith::graph
