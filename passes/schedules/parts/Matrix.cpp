#include "passes/schedules/parts/Matrix.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Codes.h"
#include "dialects/graph/Windows.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

Straddles::Straddles(const Dim &pitch, int elementBytes) {
  int64_t bytes = pitch.getConstant().value_or(0) * elementBytes;
  auto misalignedShare = [&](int unit) { return 1 - 1.0 * std::gcd(bytes, unit) / unit; };
  lines = misalignedShare(128);
  sectors = misalignedShare(32);
}

static Matrix strided(Memory memory, Dim offset, Dim rows, Dim columns, Dim rowStride,
                      Dim columnStride) {
  // An axis of one element is never stepped along, so it can have whichever stride is best.
  constexpr int alignedPitch = 16;
  if (columns == 1)
    columnStride = rowStride == 1 ? ceilDiv(rows, alignedPitch) * alignedPitch : 1;
  if (rows == 1)
    rowStride = columnStride == 1 ? ceilDiv(columns, alignedPitch) * alignedPitch : 1;
  if (rowStride == 1 && columnStride != 1)
    return {memory, offset, rows, columns, Axis::Row, columnStride};
  return {memory, offset, rows, columns, Axis::Column, rowStride, columnStride};
}

Matrix Matrix::of(Operation *op, graph::MatrixAttr matrix, Dim rows, Dim columns) {
  Memory memory = Memory::operand(op, matrix.getOperand());
  if (matrix.getWindow())
    return {.memory = memory,
            .offset = matrix.getOffset(),
            .rows = rows,
            .columns = columns,
            .pitch = matrix.getRowStride(),
            .step = matrix.getColumnStride(),
            .window = matrix.getWindow()};
  return strided(memory, matrix.getOffset(), rows, columns, matrix.getRowStride(),
                 matrix.getColumnStride());
}

Matrix Matrix::left(graph::Product op) {
  Matrix a = of(op, op.getA(), op.getRowsOfA(), op.getColumnsOfA());
  if (std::optional<unsigned> sources = op.getSources())
    a.sources = Memory::operand(op, *sources);
  return a;
}

SmallVector<Matrix, 2> Matrix::right(graph::Product op) {
  // Interleaved codes fill whole groups. What lies past K meets zeros of A.
  int64_t group = op.hasPreparedCodes()
                      ? graph::Interleaving(op.getRightType(), op.getFactorType()).groupSize()
                      : 1;
  Dim depth = ceilDiv(op.getDepth(), group) * group;
  return llvm::map_to_vector<2>(
      op.getBs(), [&](graph::MatrixAttr b) { return right(op, b, op.getN(), depth); });
}

Matrix Matrix::right(graph::Product op, graph::MatrixAttr b, Dim n, Dim depth) {
  return strided(Memory::operand(op, b.getOperand()), offsetOfRight(op, b), n, depth,
                 b.getColumnStride(), b.getRowStride());
}

Dim Matrix::offsetOfRight(graph::Product op, graph::MatrixAttr b) {
  graph::GroupsAttr groups = op.getGroupsAttr();
  return b.getOffset() +
         (groups ? Dim::coordinate(0) * groups.getStride() * b.getColumnStride() : 0);
}

std::optional<Matrix> Matrix::stored(graph::OpKind op, graph::StoreOp store) {
  graph::Address address = store.getAddress();
  ArrayRef<Dim> domain = op.getDomain();
  unsigned m = domain.size() - 2, n = m + 1;
  std::optional<Dim> pitch = address.offset.strideAlong(m), step = address.offset.strideAlong(n);
  if (!address.isUnconditional() || address.extra || !pitch || pitch->hasCoordinates() ||
      step != Dim(1))
    return std::nullopt;
  Dim first = address.offset.substituteCoordinate(m, 0).substituteCoordinate(n, 0);
  return strided(Memory::result(op, address.tensor), first, domain[m], domain[n], *pitch, 1);
}

Matrix Matrix::inBytes() const {
  if (memory.elementBits() >= 8)
    return *this;
  Matrix bytes = *this;
  bytes.memory.elementType = IntegerType::get(memory.elementType.getContext(), 8);
  bytes.span = 2;
  for (Dim *count : {&bytes.memory.elementCount, &bytes.offset, &bytes.columns, &bytes.pitch})
    *count = floorDiv(*count, 2);
  return bytes;
}

int Matrix::columnsFor(int depth) const {
  return span == 1 ? depth : std::max(depth / span, 16 / memory.elementBytes());
}

Dim Matrix::columnAt(const Dim &k) const {
  int unit = 16 / memory.elementBytes();
  return span == 1 ? k : floorDiv(k, int64_t{span} * unit) * unit;
}

int Matrix::alignment() const {
  if (step != 1)
    return 1;
  Dims distances{offset, pitch};
  if (window) {
    distances.append({window.getChannels(), window.getSlots()});
    for (graph::WindowAxisAttr axis : window.getAxes())
      distances.push_back(axis.getPitch());
  }
  int64_t common = 16 / memory.elementBytes();
  for (const Dim &distance : distances)
    common = std::gcd(common, distance.knownDivisor());
  return common;
}

/// The row's and the column's parts are computed apart, so that a loop over the depth keeps the
/// first and its copies share the second. A row past the last repeats the last.
Place Matrix::locateInWindows(KernelBuilder &kernel, ArrayRef<Dim> batch, const Dim &row,
                              const Dim &column) const {
  Indices &indices = kernel.indices;
  graph::WindowPlace ofRow =
      graph::placeOfRow(window, indices.let(min(row, rows - 1), rows), batch);
  graph::WindowPlace ofColumn = graph::placeOfColumn(window, column);
  Value isInside = indices.isNonNegative(columns - 1 - column);
  if (window.getSlots() > window.getChannels())
    isInside =
        kernel.both(isInside, indices.isNonNegative(window.getChannels() - 1 - ofColumn.index));
  for (auto [first, tap, axis] : llvm::zip_equal(ofRow.pixel, ofColumn.pixel, window.getAxes())) {
    if (axis.getBefore() == 0 && axis.getAfter() == 0)
      continue;
    Value pixel = arith::AddIOp::create(kernel, indices.i32(first), indices.i32(tap));
    isInside = kernel.both(isInside, arith::CmpIOp::create(kernel, arith::CmpIPredicate::ult, pixel,
                                                           indices.i32(axis.getExtent())));
  }

  bool isSmall = kernel.problem.ranges.bounds(memory.elementCount).hi <= INT32_MAX;
  auto distanceTo = [&](const Dim &start, ArrayRef<Dim> pixel) {
    Dim distance = start + graph::offsetOfPixel(window, pixel);
    return isSmall ? indices.i32(distance) : indices.i64(distance);
  };
  Value toRow = distanceTo(offset.substituteCoordinates(batch) + ofRow.index * pitch, ofRow.pixel);
  return {arith::AddIOp::create(kernel, toRow, distanceTo(ofColumn.index * step, ofColumn.pixel)),
          isInside};
}

Dim Matrix::rowPitch() const { return window ? window.getAxes().back().getPitch() : pitch; }

double Matrix::density() const {
  if (!window)
    return 1;
  double share = 1.0 * window.getChannels() / window.getSlots();
  for (graph::WindowAxisAttr axis : window.getAxes())
    share *= std::min(1.0 * axis.getStride() / axis.getTaps(), 1.0);
  return share;
}

std::pair<Dim, Dim> Matrix::innerFirst(const Dim &row, const Dim &column) const {
  return contiguous == Axis::Column ? std::pair(column, row) : std::pair(row, column);
}

Matrix::BatchAxis Matrix::batchAxis() const {
  Dim varying, stride;
  for (const Term &term : offset.terms()) {
    Dim whole = Dim::sum({term}), coefficient = term.coefficient;
    if (!whole.hasCoordinates())
      continue;
    for (const Atom &atom : term.factors)
      if (!Dim::of(atom).hasCoordinates())
        coefficient *= Dim::of(atom);
    stride = commonFactor(stride == 0 ? coefficient : stride, coefficient);
    varying += whole;
  }
  return {offset - varying, stride == 0 ? 0 : *varying.divideExactly(stride), stride};
}

std::string Matrix::whyNoTensorMap(const Ranges &ranges) const {
  if (step != 1)
    return "has no contiguous axis";
  if (llvm::any_of(Dims{offset, rows, columns, pitch}, graph::usesDeviceLength))
    return "depends on a length that only the device knows";
  if (int bytes = alignment() * memory.elementBytes(); bytes != 16)
    return fmt::format("has a pitch of {} elements or an offset that is not a multiple of 16 bytes",
                       pitch.str());
  BatchAxis batch = batchAxis();
  if (pitch == 0 || !ranges.provablyNonNegative(pitch) ||
      !ranges.provablyNonNegative(batch.stride) || !ranges.provablyNonNegative(batch.index))
    return "is broadcast or reversed";
  return "";
}

Value Matrix::view(KernelBuilder &kernel, ArrayRef<Dim> batch) const {
  auto [inner, outer] = innerFirst(rows, columns);
  Indices &indices = kernel.indices;
  Values operands{kernel.buffer(memory), indices.i64(offset.substituteCoordinates(batch)),
                  indices.i32(outer),    indices.i32(inner),
                  indices.i64(pitch),    indices.i64(step)};
  Type type = kernel.getType<ViewType>(memory.elementType, alignment());
  return ViewOp::create(kernel, TypeRange{type}, operands);
}

Value Matrix::gatherSources(KernelBuilder &kernel, const Layout &layout, const Dim &first,
                            const Dim &end) const {
  Indices &indices = kernel.indices;
  Dim row = first + Indices::row();
  Value listed = kernel.gather(*sources, layout, 1, {}, [&](ValueRange) {
    return Place{indices.narrowest(row), indices.isNonNegative(end - 1 - row)};
  });
  return kernel.map(layout, listed, [&](ValueRange x) {
    return arith::SelectOp::create(kernel, indices.isNonNegative(end - 1 - row), x[0],
                                   indices.i32(-1));
  });
}

Value Matrix::tensorMap(KernelBuilder &kernel, SmemType tile) const {
  auto [inner, outer] = innerFirst(rows, columns);
  Dims extents{inner, outer}, strides{pitch};
  BatchAxis batch = batchAxis();
  if (batch.stride != 0) {
    extents.push_back(ceilDiv(memory.elementCount - batch.base, batch.stride));
    strides.push_back(batch.stride);
    kernel.requireFitsI32(extents.back());
  }
  return kernel.tensorMap(memory, batch.base, extents, strides, tile);
}

Values Matrix::tensorCoordinates(KernelBuilder &kernel, ArrayRef<Dim> batch, const Dim &row,
                                 const Dim &column) const {
  auto [inner, outer] = innerFirst(row, column);
  Values coordinates{kernel.indices.i32(inner), kernel.indices.i32(outer)};
  if (BatchAxis axis = batchAxis(); axis.stride != 0)
    coordinates.push_back(kernel.indices.i32(axis.index.substituteCoordinates(batch)));
  return coordinates;
}

} // namespace warpsmith::schedules
