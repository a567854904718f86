#include "passes/graph/weights/PickColumns.h"

#include "dialects/graph/Constants.h"
#include "support/MappedPages.h"
#include "support/Parallel.h"

using namespace mlir;

namespace warpsmith::graph {

bool canPickColumns(Value tensor, const Strided &matrix) {
  auto constant = tensor.getDefiningOp<ConstantOp>();
  if (!constant || !hasData(constant) || matrix.offset != 0 || !matrix.rowStride.isConstant() ||
      !matrix.columnStride.isConstant())
    return false;
  unsigned bits = getStorageBits(elementTypeOf(constant));
  return bits >= 8 || (matrix.rowStride == 1 && matrix.columnStride.constantTerm() * bits % 8 == 0);
}

/// Padding and all, since codes are interleaved beyond their last row.
static void copyLines(ArrayRef<char> from, MutableArrayRef<char> to, ArrayRef<int64_t> lines) {
  size_t length = to.size() / lines.size();
  for (auto [index, line] : llvm::enumerate(lines))
    llvm::copy(from.drop_front(line * length).take_front(length), &to[index * length]);
}

/// In bands of rows, so that what is read of `from` stays in the cache.
template <size_t Size>
static void transpose(ArrayRef<char> from, MutableArrayRef<char> to, const Strided &matrix,
                      int64_t rows, ArrayRef<int64_t> columns) {
  constexpr int64_t band = 32;
  int64_t rowStride = matrix.rowStride.constantTerm() * Size;
  int64_t columnStride = matrix.columnStride.constantTerm() * Size;
  size_t length = to.size() / columns.size();
  parallelFor(llvm::divideCeil(rows, band), [&](size_t job) {
    int64_t first = int64_t(job) * band, end = std::min(first + band, rows);
    for (auto [index, column] : llvm::enumerate(columns))
      for (int64_t row = first; row < end; ++row)
        std::memcpy(to.data() + index * length + row * Size,
                    from.data() + row * rowStride + column * columnStride, Size);
  });
}

std::pair<Value, Strided> pickColumns(Value tensor, const Strided &matrix, int64_t rows,
                                      ArrayRef<int64_t> columns) {
  int64_t count = std::ssize(columns);
  if (llvm::equal(columns, llvm::seq(count)))
    return {tensor, matrix};
  auto source = tensor.getDefiningOp<ConstantOp>();
  Type element = elementTypeOf(source);
  unsigned bits = getStorageBits(element);
  bool hasLines = matrix.rowStride == 1 && matrix.columnStride.constantTerm() >= rows;
  int64_t alignment = alignmentOfLines(getStorageBytes(element, rows));
  int64_t padded = rows == 1 ? 1 : int64_t(llvm::alignTo(rows, 8 * alignment / bits));
  int64_t pitch = hasLines ? matrix.columnStride.constantTerm() : padded;

  ArrayRef<char> from = getBytes(source);
  std::vector<char> bytes(getStorageBytes(element, count * pitch));
  if (hasLines)
    copyLines(from, bytes, columns);
  else
    std::array{transpose<1>, transpose<2>, transpose<4>,
               transpose<8>}[llvm::Log2_32(bits / 8)](from, bytes, matrix, rows, columns);
  releasePages(from.data(), from.size());

  OpBuilder builder(source);
  std::string name =
      source.getName() ? fmt::format("{}.from{}", source.getName()->str(), columns.front()) : "";
  return {createConstant(builder, source.getLoc(), typeOf(source).withShape({count, pitch}),
                         std::move(bytes), name),
          {0, 1, pitch}};
}

} // namespace warpsmith::graph
