// Verifiers of the ops that move tiles.

#include "dialects/tile/TileOps.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace warpsmith::tile;

static LogicalResult verifyDense(Operation *op, SmemType tile) {
  if (!tile.isDense())
    return op->emitOpError("needs a tile with no gaps between its panels, got ") << tile;
  return success();
}

LogicalResult AllocOp::verify() { return verifyDense(*this, getType()); }

LogicalResult ReuseOp::verify() {
  auto tile = dyn_cast<SmemType>(getSource().getType());
  if (failed(verifyDense(*this, getType())) || (tile && failed(verifyDense(*this, tile))))
    return failure();
  if (tile && tile.getAlignment() < getType().getAlignment())
    return emitOpError("cannot widen the swizzle, which needs a stricter alignment");
  int available = tile ? tile.getBytes() : cast<RingType>(getSource().getType()).getBytes();
  int64_t offset = getByteOffset();
  if (offset + getType().getBytes() > available)
    return emitOpError("needs ") << offset + getType().getBytes() << " bytes of " << available;
  if (offset % getType().getAlignment())
    return emitOpError("needs an offset that is a multiple of ") << getType().getAlignment();
  return success();
}

static bool contains(Point whole, Point origin, Point part) {
  return origin.row >= 0 && origin.column >= 0 && origin.row <= whole.row - part.row &&
         origin.column <= whole.column - part.column;
}

LogicalResult SubviewOp::verify() {
  SmemType source = getSource().getType();
  Point shape = getType().getShape();
  auto panelsOf = [](SmemType tile) {
    return std::tuple(tile.getElementType(), tile.getSwizzle(), tile.getTransposed(),
                      tile.getPanelStride());
  };
  if (!contains(source.getShape(), {}, shape) || panelsOf(source) != panelsOf(getType()))
    return emitOpError("must be a smaller tile with the same panels");
  // Offsets that are known only at run time are not checked.
  Point origin{int(getConstantIntValue(getRow()).value_or(0)),
               int(getConstantIntValue(getColumn()).value_or(0))};
  Axis inner = source.getContiguousAxis();
  if (!contains(source.getShape(), origin, shape) || origin[inner] % source.getPanelWidth() ||
      origin[otherAxis(inner)] % 8)
    return emitOpError("must lie within its tile, from a panel's edge and a multiple of 8 rows");
  return success();
}

static LogicalResult verifyTransfer(Operation *op, SmemType tile, Point origin, FragType frag) {
  if (tile.getElementType() != frag.getElementType())
    return op->emitOpError("does not convert ")
           << tile.getElementType() << " and " << frag.getElementType();
  if (!contains(tile.getShape(), origin, frag.getShape()))
    return op->emitOpError("reaches outside its ")
           << tile.getRows() << "x" << tile.getColumns() << " tile";
  return verifyFitsGroup(op, frag);
}

LogicalResult LoadOp::verify() {
  return verifyTransfer(*this, getSource().getType(), {int(getRow()), int(getColumn())}, getType());
}

LogicalResult StoreOp::verify() {
  return verifyTransfer(*this, getDestination().getType(), {}, getValue().getType());
}

LogicalResult FetchOp::verify() {
  if (Type element = getBuffer().getType().getElementType(); element != getType())
    return emitOpError("does not convert ") << element << " and " << getType();
  return success();
}

static LogicalResult verifyVectors(Operation *op, Type stored, FragType frag, int vector) {
  Type element = frag.getElementType();
  if (stored != element)
    return op->emitOpError("does not convert ") << stored << " and " << element;
  int bits = vector * int(element.getIntOrFloatBitWidth());
  if (!llvm::isPowerOf2_32(bits) || bits < 4 || bits > 128 ||
      frag.getLayout().runLength(Axis::Column) % vector)
    return op->emitOpError("needs a vector of 1, 2, 4, 8 or 16 bytes that one thread holds");
  return success();
}

static TypeRange getYielded(Operation *op) {
  Block &body = op->getRegion(0).front();
  auto yield = body.empty() ? nullptr : dyn_cast<YieldOp>(body.back());
  return yield ? TypeRange(yield.getValues()) : TypeRange();
}

static LogicalResult verifyIndexed(Operation *op, auto memory, FragType frag, int vector,
                                   ValueRange inputs) {
  if (failed(verifyVectors(op, memory.getElementType(), frag, vector)))
    return failure();
  TypeRange yielded = getYielded(op);
  bool hasOffset = !yielded.empty() && (yielded[0].isInteger(32) || yielded[0].isInteger(64));
  if (!hasOffset || yielded.size() > 2 || (yielded.size() == 2 && !yielded[1].isInteger(1)))
    return op->emitOpError("must yield an offset and, optionally, a condition");
  return verifyScalarRegion(op, inputs, frag.getLayout());
}

LogicalResult GatherSharedOp::verifyRegions() {
  SmemType tile = getSource().getType();
  if (failed(verifyDense(*this, tile)) ||
      failed(verifyVectors(*this, tile.getElementType(), getType(), getVector())))
    return failure();
  SmallVector<Type> expected(getPeers() ? 2 : 1, IntegerType::get(getContext(), 32));
  if (getYielded(*this) != TypeRange(expected))
    return emitOpError("must yield an i32 offset and, with 'peers', a rank");
  return verifyScalarRegion(*this, {}, getType().getLayout());
}

LogicalResult ScatterSharedOp::verifyRegions() {
  SmemType tile = getDestination().getType();
  return failure(failed(verifyDense(*this, tile)) ||
                 failed(verifyIndexed(*this, tile, getValue().getType(), getVector(), {})));
}

LogicalResult GatherOp::verifyRegions() {
  return verifyIndexed(*this, getBuffer().getType(), getType(), getVector(), getInputs());
}

LogicalResult ScatterOp::verifyRegions() {
  if (FragType frag = getValue().getType(); getCombine()) {
    Type element = frag.getElementType();
    if (getVector() != 1 || element.getIntOrFloatBitWidth() < (element.isInteger() ? 32 : 16))
      return emitOpError("can combine only single floats of 16 bits, or single words");
    if (failed(verifyReduction(*this, *getCombine(), frag)))
      return failure();
  }
  return verifyIndexed(*this, getBuffer().getType(), getValue().getType(), getVector(),
                       getInputs());
}

LogicalResult ViewOp::verify() {
  Type element = getBuffer().getType().getElementType();
  if (element != getType().getElementType())
    return emitOpError("does not convert ") << element << " and " << getType().getElementType();
  int alignment = getType().getAlignment();
  if (alignment < 1 || (alignment > 1 && getConstantIntValue(getStep()).value_or(1) != 1))
    return emitOpError("needs a positive alignment, which is 1 unless the step is");
  return success();
}

static LogicalResult verifyBox(Operation *op, TensorMapType map, SmemType tile, int coordinates) {
  if (coordinates != map.getRank())
    return op->emitOpError("expected ") << map.getRank() << " coordinates, got " << coordinates;
  if (map.getElementType() != tile.getElementType() || map.getSwizzle() != tile.getSwizzle() ||
      map.getBoxRows() != tile.getOuterExtent())
    return op->emitOpError("needs a tensor map whose box is one panel of the tile");
  return success();
}

static LogicalResult verifyRequest(auto op, TensorMapType map) {
  auto ring = op.getRing().template getDefiningOp<RingOp>();
  if (ring && op.getMulticast() && !ring.getMulticast())
    return op.emitOpError("can multicast only into a multicast ring");
  if (!map)
    return success();
  auto role = op->template getParentOfType<RoleOp>();
  if (!role || !role.getSingle())
    return op.emitOpError("must ask TMA from a single-thread role");
  return verifyBox(op, map, op.getDestination().getType(), op.getCoordinates().size());
}

LogicalResult CopyOp::verify() {
  SmemType tile = getDestination().getType();
  auto map = dyn_cast<TensorMapType>(getSource().getType());
  if (bool(map) != (getRing().getType().getEngine() == CopyEngine::Tma))
    return emitOpError("needs a tensor map for a TMA ring, and a view for a cp.async ring");
  if (LogicalResult request = verifyRequest(*this, map); map || failed(request))
    return request;
  auto view = cast<ViewType>(getSource().getType());
  int64_t bytes = int64_t(view.getAlignment()) * tile.getElementBytes();
  if (getCoordinates().size() != 2 || view.getElementType() != tile.getElementType() ||
      !llvm::isPowerOf2_64(bytes) || bytes > 16 || !llvm::isPowerOf2_32(tile.getInnerExtent()))
    return emitOpError("needs two coordinates, and rows of the view's elements that are a power "
                       "of two long, in pieces of at most 16 bytes");
  return success();
}

LogicalResult CopyWindowsOp::verify() {
  SmemType tile = getDestination().getType();
  if (getRing().getType().getEngine() != CopyEngine::Tma || tile.getTransposed() ||
      tile.getPanelCount() != 1 || getOffsets().empty() ||
      getOffsets().size() + 2 != getCoordinates().size())
    return emitOpError("needs a TMA ring, one panel of rows, and an offset for each spatial axis");
  return verifyRequest(*this, getSource().getType());
}

LogicalResult CopyGatherOp::verifyRegions() {
  SmemType tile = getDestination().getType();
  int bytes = getVector() * tile.getElementBytes();
  if (getRing().getType().getEngine() != CopyEngine::CpAsync || tile.getTransposed() ||
      tile.getElementType() != getBuffer().getType().getElementType() ||
      !llvm::isPowerOf2_32(bytes) || bytes > 16 || !llvm::isPowerOf2_32(tile.getColumns()))
    return emitOpError("needs a cp.async ring, and rows of the buffer's elements that are a power "
                       "of two long, in pieces of at most 16 bytes");
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (getBody()->getNumArguments() != 2 || !yield || yield.getNumOperands() != 2 ||
      !yield.getOperand(0).getType().isInteger() || !yield.getOperand(1).getType().isInteger(1))
    return emitOpError("must take a row and a column, and yield an offset and a condition");
  return success();
}

Layout CopyRowsOp::getLayout(Point shape, int vector, int warps) {
  int threadsPerRow = std::gcd(shape.column / vector, 8);
  int rows = llvm::alignTo(shape.row, warps * warpSize / threadsPerRow);
  return rowMajorLayout({rows, shape.column}, vector, threadsPerRow, warps);
}

LogicalResult CopyRowsOp::verify() {
  SmemType tile = getDestination().getType();
  ViewType view = getSource().getType();
  auto role = (*this)->getParentOfType<RoleOp>();
  if (role ? role.getSingle() || role.getGroups() != 1
           : getRing().getType().getEngine() == CopyEngine::Tma)
    return emitOpError("must be run by all threads of a role of one group, or of a cp.async ring");
  if (tile.getTransposed() || view.getElementType() != tile.getElementType() ||
      view.getAlignment() * tile.getElementBytes() != 16)
    return emitOpError("needs rows of the view's elements, in pieces of 16 bytes");
  Layout expected =
      getLayout(tile.getShape(), view.getAlignment(), groupWarps(*this)).collapsed(Axis::Column);
  if (getRows().getType() != FragType::get(IntegerType::get(getContext(), 32), expected))
    return emitOpError("expected rows of i32, laid out as ")
           << LayoutAttr::get(getContext(), expected);
  return success();
}

LogicalResult CopyOutOp::verify() {
  return verifyBox(*this, getDestination().getType(), getSource().getType(),
                   getCoordinates().size());
}
