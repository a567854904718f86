// Reads a matrix that is made of constants, views and maps, a column at a time, so that weights of
// any size can be converted without being held in float64.

#pragma once

#include "dialects/graph/evaluate/ScalarOps.h"
#include "passes/graph/rewrite/IndexMaps.h"

namespace warpsmith::graph {

/// For an offset over the coordinates of a matrix: its distance from the start of a line along
/// `axis`, at each of that line's elements. Nothing unless all lines are alike.
std::optional<std::vector<int64_t>> tabulate(const Dim &offset, llvm::ArrayRef<Dim> shape,
                                             unsigned axis);

class ConstantColumns {
public:
  /// Nothing if the matrix depends on more than the data of constants.
  static std::optional<ConstantColumns> of(mlir::Value matrix);

  /// Calls `visit` once with each column and its number, from several threads.
  void forEach(llvm::function_ref<void(int64_t, const Array &)> visit) const;

private:
  static std::optional<ConstantColumns> of(const TensorElement &viewed, llvm::ArrayRef<Dim> shape,
                                           int depth);
  Array read(int64_t column);
  void releaseSources() const;

  mlir::Type element;
  int64_t count = 0;

  // Of a constant.
  llvm::ArrayRef<char> bytes;
  Dim start;
  std::vector<int64_t> offsets;

  // Of a map.
  std::optional<ScalarProgram> program;
  std::vector<ConstantColumns> inputs;
};

/// Collects the rows of a new constant, in any order and from any thread.
class ConstantRows {
public:
  /// Rows are padded to start on a multiple of `alignment` bytes.
  ConstantRows(mlir::Type element, int64_t rows, int64_t columns,
               int64_t alignment = lineAlignment);

  void set(int64_t row, std::vector<Scalar> elements);
  /// A view of the constant without its padding.
  mlir::Value create(mlir::OpBuilder &builder, mlir::Location loc, llvm::StringRef name) &&;

private:
  mlir::Type element;
  int64_t rows, columns, pitch;
  std::vector<char> bytes;
};

/// The name of the first constant that a tensor is made of, or else "constant".
std::string getWeightName(mlir::Value tensor);

} // namespace warpsmith::graph
