#include "dialects/graph/evaluate/Reader.h"

#include "dialects/graph/Windows.h"

using namespace mlir;

namespace warpsmith::graph {

LogicalResult Reader::checkInside(const Array &source, int64_t offset) const {
  if (offset >= 0 && offset < source.size())
    return success();
  return op->emitOpError("has a factor that reaches element ") << offset << " of " << source.size();
}

LogicalResult Reader::read(unsigned operand, int64_t offset, int64_t stride, Row &into) const {
  const Array &source = *operands[operand];
  for (Scalar &element : into) {
    if (failed(checkInside(source, offset)))
      return failure();
    element = source.elements[offset];
    offset += stride;
  }
  return success();
}

LogicalResult Reader::readWindow(MatrixAttr matrix, Point point, int64_t row, Row &into) const {
  WindowAttr window = matrix.getWindow();
  WindowPlace ofRow = placeOfRow(window, row);
  int64_t image = valueOf(matrix.getOffset() + ofRow.index * matrix.getRowStride(), point);
  Row channels(window.getChannels());
  llvm::fill(into, ofReal(0));
  for (int64_t column = 0; column < std::ssize(into); column += window.getSlots()) {
    Dims pixel = placeOfColumn(window, column).pixel;
    bool isInside = true;
    for (auto [along, first, axis] : llvm::zip_equal(pixel, ofRow.pixel, window.getAxes())) {
      int64_t at = valueOf(first + along, point);
      isInside &= 0 <= at && at < valueOf(axis.getExtent());
      along = at;
    }
    if (!isInside)
      continue;
    if (failed(read(matrix.getOperand(), image + valueOf(offsetOfPixel(window, pixel)),
                    valueOf(matrix.getColumnStride()), channels)))
      return failure();
    llvm::copy(channels, into.begin() + column);
  }
  return success();
}

LogicalResult Reader::readRow(MatrixAttr matrix, Point point, int64_t row, Row &into) const {
  if (matrix.getWindow())
    return readWindow(matrix, point, row, into);
  return read(matrix.getOperand(),
              valueOf(matrix.getOffset(), point) + row * valueOf(matrix.getRowStride()),
              valueOf(matrix.getColumnStride()), into);
}

LogicalResult Reader::read(PlaceAttr place, Point point, Row &into) const {
  return place ? read(place.getOperand(), valueOf(place.getOffset(), point), 1, into) : success();
}

LogicalResult Reader::multiply(const Row &left, MatrixAttr matrix, Point point, Row &sums) const {
  int64_t rows = std::ssize(left), columns = std::ssize(sums);
  if (rows == 0 || columns == 0)
    return success();
  const Array &source = *operands[matrix.getOperand()];
  int64_t first = valueOf(matrix.getOffset(), point);
  int64_t down = valueOf(matrix.getRowStride()), across = valueOf(matrix.getColumnStride());
  for (int64_t row : {int64_t{0}, rows - 1})
    for (int64_t column : {int64_t{0}, columns - 1})
      if (failed(checkInside(source, first + row * down + column * across)))
        return failure();

  // A matrix that is stored by columns is read a few of them at a time: in the order of memory, and
  // with enough separate sums to hide the latency of an addition.
  bool isFloat = source.isFloat();
  int64_t strip = across == 1 ? columns : 4;
  for (int64_t start = 0; start < columns; start += strip) {
    int64_t end = std::min(start + strip, columns);
    for (int64_t row = 0; row < rows; ++row) {
      const Scalar *right = &source.elements[first + row * down];
      Scalar factor = left[row];
      for (int64_t column = start; column < end; ++column)
        addTerm(sums[column], factor, right[column * across], isFloat);
    }
  }
  if (!isFloat)
    for (Scalar &sum : sums)
      sum = roundTo(getComputeType(source.elementType), sum);
  return success();
}

} // namespace warpsmith::graph
