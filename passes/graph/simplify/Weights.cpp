// Rewrites that look at the data of a constant.

#include "dialects/graph/Constants.h"
#include "passes/graph/simplify/Rewrites.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// A constant as a stack of matrices over its last two axes, or the transpose of a single one.
class Matrix {
public:
  explicit Matrix(ConstantOp constant)
      : bytes(getBytes(constant)), size(getStorageBits(elementTypeOf(constant)) / 8) {
    ArrayRef<int64_t> shape = constant.getValue().getShapedType().getShape();
    columns = shape.empty() ? 1 : shape.back();
    rows = shape.empty() ? 1 : llvm::product_of(shape.drop_back());
    rowStride = columns;
  }

  Matrix transposed() const {
    Matrix other = *this;
    std::swap(other.rows, other.columns);
    std::swap(other.rowStride, other.columnStride);
    return other;
  }

  uint64_t at(int64_t row, int64_t column) const {
    return loadBits(bytes, row * rowStride + column * columnStride, 8 * size);
  }

  /// Looks at a few elements only: most weights are told apart without being read from disk.
  size_t getFingerprint() const {
    constexpr int64_t samples = 16;
    llvm::hash_code hash = llvm::hash_combine(rows, columns, size);
    for (int64_t i = 0; i < samples && !bytes.empty(); ++i)
      hash =
          llvm::hash_combine(hash, at(rows * i / samples, columns * (i * 7 % samples) / samples));
    return hash;
  }

  /// A band of rows at a time, so that a transposed matrix is read in whole cache lines.
  bool operator==(const Matrix &other) const {
    constexpr int64_t band = 64;
    if (rows != other.rows || columns != other.columns)
      return false;
    if (columnStride == other.columnStride)
      return bytes == other.bytes;
    for (int64_t top = 0; top < rows; top += band)
      for (int64_t column = 0; column < columns; ++column)
        for (int64_t row = top; row < std::min(top + band, rows); ++row)
          if (at(row, column) != other.at(row, column))
            return false;
    return true;
  }

  int64_t rows, columns;

private:
  ArrayRef<char> bytes;
  unsigned size;
  int64_t rowStride, columnStride = 1;
};

/// Element `(i, j)` is `inside` where `low <= j - i <= high`, and otherwise `outside`.
struct Band {
  std::optional<int64_t> low;
  int64_t high;
  uint64_t inside, outside;
};

/// `height` is that of one matrix of the stack.
std::optional<Band> findBand(const Matrix &matrix, int64_t height) {
  auto onDiagonal = [&](int64_t d) {
    return matrix.at(std::max<int64_t>(-d, 0), std::max<int64_t>(d, 0));
  };
  SmallVector<int64_t, 3> edges;
  for (int64_t d = 1 - height; d + 1 < matrix.columns && edges.size() < 3; ++d)
    if (onDiagonal(d) != onDiagonal(d + 1))
      edges.push_back(d);
  if (edges.empty() || edges.size() > 2)
    return std::nullopt;
  Band band{edges.size() == 2 ? std::optional(edges.front() + 1) : std::nullopt, edges.back(),
            onDiagonal(edges.back()), onDiagonal(edges.back() + 1)};
  for (int64_t row = 0; row < matrix.rows; ++row)
    for (int64_t column = 0; column < matrix.columns; ++column) {
      int64_t d = column - row % height;
      bool isInside = d <= band.high && d >= band.low.value_or(d);
      if (matrix.at(row, column) != (isInside ? band.inside : band.outside))
        return std::nullopt;
    }
  return band;
}

/// A constant that is multiplied as a matrix is a weight, whatever its pattern.
bool isFactor(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation *user) {
    return isa<DotOp>(user) ||
           (isView(user) && llvm::any_of(user->getUsers(), llvm::IsaPred<DotOp>));
  });
}

} // namespace

Value WeightPool::share(TensorBuilder &builder, ConstantOp constant) {
  auto find = [&](const Matrix &wanted, TensorType type) -> Value {
    for (auto [fingerprint, earlier] :
         llvm::make_range(byFingerprint.equal_range(wanted.getFingerprint())))
      if (earlier.getType() == type && Matrix(earlier) == wanted)
        return earlier;
    return nullptr;
  };
  TensorType type = constant.getType();
  Matrix matrix(constant);
  if (Value same = find(matrix, type))
    return same;
  if (type.getRank() == 2)
    if (Value mirrored =
            find(matrix.transposed(), type.withShape({type.getDim(1), type.getDim(0)})))
      return builder.transpose(mirrored);
  byFingerprint.emplace(matrix.getFingerprint(), constant);
  return nullptr;
}

Value recoverMask(TensorBuilder &builder, ConstantOp constant) {
  TensorType type = constant.getType();
  if (type.getRank() < 2 || constant.getValue().empty() || isFactor(constant))
    return nullptr;
  Dim height = type.getDim(type.getRank() - 2), width = type.getShape().back();
  if (std::min(height.constantTerm(), width.constantTerm()) < 2)
    return nullptr;
  std::optional<Band> band = findBand(Matrix(constant), height.constantTerm());
  if (!band)
    return nullptr;

  auto iota = [&](Dim size) {
    return IotaOp::create(builder, TensorType::get({size}, builder.getI64Type()));
  };
  Value rows = builder.broadcast(builder.reshape(iota(height), {height, 1}), type.getShape());
  Value columns = builder.broadcast(iota(width), type.getShape());
  return builder.map(type, {rows, columns}, [&](ValueRange at) {
    auto compare = [&](arith::CmpIPredicate predicate, int64_t diagonal) -> Value {
      Value edge = arith::AddIOp::create(builder, at[0],
                                         arith::ConstantIntOp::create(builder, diagonal, 64));
      return arith::CmpIOp::create(builder, predicate, at[1], edge);
    };
    auto element = [&](uint64_t bits) -> Value {
      return arith::ConstantOp::create(
          builder, toAttribute(fromBits(type.getElementType(), bits), type.getComputeType()));
    };
    Value isInside = compare(arith::CmpIPredicate::sle, band->high);
    if (band->low)
      isInside =
          arith::AndIOp::create(builder, isInside, compare(arith::CmpIPredicate::sge, *band->low));
    Value inside = element(band->inside);
    return arith::SelectOp::create(builder, isInside, inside, element(band->outside));
  });
}

} // namespace warpsmith::graph
