#include "dialects/tile/TileTypes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace warpsmith;
using namespace warpsmith::tile;

#include "dialects/tile/TileEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/tile/TileAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/tile/TileTypes.cpp.inc"

using ErrorFn = function_ref<InFlightDiagnostic()>;

/// Far beyond any hardware. They keep sizes within an `int`, and unrolled code within memory.
static constexpr int mostRegisters = 4096, mostTileBytes = 1 << 20, mostStages = 64;

void TileDialect::registerAttributesAndTypes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/tile/TileAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/tile/TileTypes.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

static ParseResult parseDigits(AsmParser &parser, StringRef name, Digits &digits) {
  if (parser.parseKeyword(name))
    return failure();
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&]() -> ParseResult {
    Digit &digit = digits.emplace_back();
    return failure(parser.parseInteger(digit.size) || parser.parseColon() || parser.parseLParen() ||
                   parser.parseInteger(digit.step.row) || parser.parseComma() ||
                   parser.parseInteger(digit.step.column) || parser.parseRParen());
  });
}

static void printDigits(AsmPrinter &printer, StringRef name, ArrayRef<Digit> digits) {
  printer << name << " [";
  llvm::interleaveComma(digits, printer, [&](Digit digit) {
    printer << digit.size << ":(" << digit.step.row << ", " << digit.step.column << ")";
  });
  printer << "]";
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc location = parser.getCurrentLocation();
  Digits registers, lanes, warps;
  if (parser.parseLess() || parseDigits(parser, "registers", registers) || parser.parseComma() ||
      parseDigits(parser, "lanes", lanes) || parser.parseComma() ||
      parseDigits(parser, "warps", warps) || parser.parseGreater())
    return {};
  return parser.getChecked<LayoutAttr>(location, parser.getContext(),
                                       Layout(registers, lanes, warps));
}

void LayoutAttr::print(AsmPrinter &printer) const {
  Layout layout = getValue();
  printDigits(printer, "<registers", layout.registers());
  printDigits(printer, ", lanes", layout.lanes());
  printDigits(printer, ", warps", layout.warps());
  printer << ">";
}

/// Whether the digits that move along `axis` count through it, with no gap and no overlap.
static bool countsThrough(Digits digits, Axis axis) {
  llvm::erase_if(digits, [&](Digit digit) { return !digit.step[axis]; });
  llvm::sort(digits, [&](Digit a, Digit b) { return a.step[axis] < b.step[axis]; });
  int64_t covered = 1;
  return llvm::all_of(digits, [&](Digit digit) {
    return digit.step[axis] == std::exchange(covered, covered * digit.size);
  });
}

static bool countsAtMost(ArrayRef<Digit> digits, int limit) {
  int64_t count = 1;
  return llvm::all_of(digits, [&](Digit digit) { return (count *= digit.size) <= limit; });
}

LogicalResult LayoutAttr::verify(ErrorFn emitError, Layout layout) {
  auto digits = llvm::to_vector_of<Digit, 4>(
      llvm::concat<const Digit>(layout.registers(), layout.lanes(), layout.warps()));
  for (Digit digit : digits) {
    auto [row, column] = digit.step;
    if (digit.size < 1 || row < 0 || column < 0 || (row && column))
      return emitError() << "a digit has a positive size and steps forward along one axis at most";
  }
  if (!countsAtMost(layout.registers(), mostRegisters) || !countsAtMost(layout.warps(), warpSize))
    return emitError() << "expected at most " << mostRegisters << " registers and " << warpSize
                       << " warps";
  if (!countsAtMost(layout.lanes(), warpSize) || layout.laneCount() != warpSize)
    return emitError() << "expected " << warpSize << " lanes, got " << layout.laneCount();
  if (llvm::any_of(layout.registers(), [](Digit digit) { return digit.step == Point{}; }))
    return emitError() << "only lanes and warps may replicate an element";
  if (!countsThrough(digits, Axis::Row) || !countsThrough(digits, Axis::Column))
    return emitError() << "the digits must cover the tile with no gap and no overlap";
  return success();
}

LogicalResult StridedAttr::verify(ErrorFn emitError, MemoryAttr, Dim, sym::DimList extents,
                                  sym::DimList strides, CornersAttr corners) {
  if (corners && !llvm::all_equal({corners.getLower().size(), corners.getUpper().size(),
                                   corners.getStrides().size(), extents.size() - 2}))
    return emitError() << "expected corners for each axis but the first and the last";
  if (strides.size() + 1 != extents.size())
    return emitError() << "expected a stride for each axis but the first, got " << strides.size()
                       << " for " << extents.size() << " axes";
  return success();
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

static LogicalResult verifyElement(ErrorFn emitError, Type element) {
  if (!element.isSignlessIntOrFloat() ||
      !llvm::is_contained({8u, 16u, 32u, 64u}, element.getIntOrFloatBitWidth()))
    return emitError() << "expected floats or signless integers of 1, 2, 4 or 8 bytes, got "
                       << element;
  return success();
}

/// Only gathers and scatters reach half a byte.
static bool isNibble(Type element) { return element.isSignlessInteger(4) || element.isFloat(4); }

LogicalResult BufferType::verify(ErrorFn emitError, Type element) {
  return isNibble(element) ? success() : verifyElement(emitError, element);
}

static LogicalResult verifySwizzle(ErrorFn emitError, Type element, int swizzle) {
  if (failed(verifyElement(emitError, element)))
    return failure();
  if (!llvm::is_contained({16, 32, 64, 128}, swizzle))
    return emitError() << "expected a swizzle of 16, 32, 64 or 128 bytes, got " << swizzle;
  return success();
}

LogicalResult TensorMapType::verify(ErrorFn emitError, Type element, int rank, int boxRows,
                                    int swizzle) {
  if (rank < 2 || rank > 5 || boxRows < 1 || boxRows > 256)
    return emitError() << "a tensor map has 2 to 5 axes and a box of 1 to 256 rows, got " << rank
                       << " and " << boxRows;
  return verifySwizzle(emitError, element, swizzle);
}

/// `128x64xf16`
static ParseResult parseShapeAndElement(AsmParser &parser, Point &shape, Type &element) {
  SmallVector<int64_t> extents;
  if (parser.parseDimensionList(extents, /*allowDynamic=*/false) || parser.parseType(element))
    return failure();
  if (extents.size() != 2 || std::max(extents[0], extents[1]) > mostTileBytes)
    return parser.emitError(parser.getNameLoc(), "a tile has two axes, of at most ")
           << mostTileBytes << " elements";
  shape = {int(extents[0]), int(extents[1])};
  return success();
}

/// Takes the widest swizzle that the contiguous axis allows.
SmemType SmemType::get(Point shape, Type elementType, Axis contiguous) {
  int innerBytes = shape[contiguous] * int(elementType.getIntOrFloatBitWidth()) / 8;
  int swizzle = std::gcd(innerBytes, 128);
  return get(elementType.getContext(), shape.row, shape.column, elementType, swizzle,
             contiguous == Axis::Row, shape[otherAxis(contiguous)] * swizzle);
}

SmemType SmemType::withShape(Point shape) const {
  return get(getContext(), shape.row, shape.column, getElementType(), getSwizzle(), getTransposed(),
             getPanelStride());
}

SmemType SmemType::getTransposedType() const {
  return get(getContext(), getColumns(), getRows(), getElementType(), getSwizzle(),
             !getTransposed(), getPanelStride());
}

Type SmemType::parse(AsmParser &parser) {
  SMLoc location = parser.getCurrentLocation();
  Point shape;
  Type element;
  int swizzle = 0, panelStride = 0;
  bool transposed = false;
  if (parser.parseLess() || parseShapeAndElement(parser, shape, element) || parser.parseComma() ||
      parser.parseKeyword("swizzle") || parser.parseInteger(swizzle))
    return {};
  while (succeeded(parser.parseOptionalComma())) {
    if (succeeded(parser.parseOptionalKeyword("transposed")))
      transposed = true;
    else if (parser.parseKeyword("panel") || parser.parseInteger(panelStride))
      return {};
  }
  if (parser.parseGreater())
    return {};
  if (!panelStride)
    panelStride = (transposed ? shape.column : shape.row) * swizzle;
  return parser.getChecked<SmemType>(location, parser.getContext(), shape.row, shape.column,
                                     element, swizzle, transposed, panelStride);
}

void SmemType::print(AsmPrinter &printer) const {
  printer << "<" << getRows() << "x" << getColumns() << "x" << getElementType() << ", swizzle "
          << getSwizzle();
  if (getTransposed())
    printer << ", transposed";
  if (getPanelStride() != getOuterExtent() * getSwizzle())
    printer << ", panel " << getPanelStride();
  printer << ">";
}

LogicalResult SmemType::verify(ErrorFn emitError, int rows, int columns, Type element, int swizzle,
                               bool transposed, int panelStride) {
  if (failed(verifySwizzle(emitError, element, swizzle)))
    return failure();
  int inner = transposed ? rows : columns, outer = transposed ? columns : rows;
  int innerBytes = inner * int(element.getIntOrFloatBitWidth()) / 8;
  if (int64_t bytes = int64_t(outer) * innerBytes; bytes > mostTileBytes)
    return emitError() << "a tile of " << bytes << " bytes fits in no shared memory";
  if (inner < 1 || innerBytes % swizzle)
    return emitError() << "expected whole panels of " << swizzle << " bytes, got " << innerBytes;
  if (outer < 1 || outer % 8 || panelStride < outer * swizzle || panelStride % (8 * swizzle))
    return emitError() << "a panel holds a multiple of 8 rows, got " << outer << " in "
                       << panelStride << " bytes";
  return success();
}

Type FragType::parse(AsmParser &parser) {
  Point shape;
  Type element;
  LayoutAttr layout;
  if (parser.parseLess() || parseShapeAndElement(parser, shape, element) || parser.parseComma() ||
      parser.parseAttribute(layout) || parser.parseGreater())
    return {};
  if (Point covered = layout.getValue().shape(); covered != shape) {
    parser.emitError(parser.getNameLoc(), "the layout covers ")
        << covered.row << "x" << covered.column << ", not " << shape.row << "x" << shape.column;
    return {};
  }
  return parser.getChecked<FragType>(parser.getNameLoc(), parser.getContext(), element, layout);
}

LogicalResult FragType::verify(ErrorFn emitError, Type element, LayoutAttr) {
  return element.isSignlessInteger(1) || isNibble(element) ? success()
                                                           : verifyElement(emitError, element);
}

void FragType::print(AsmPrinter &printer) const {
  Point shape = getShape();
  printer << "<" << shape.row << "x" << shape.column << "x" << getElementType() << ", "
          << getLayoutAttr() << ">";
}

int RingType::getTileOffset(size_t index) const {
  int alignment = 128, offset = 0;
  for (SmemType tile : getTiles())
    alignment = std::max(alignment, tile.getAlignment());
  for (SmemType tile : getTiles().take_front(index))
    offset += llvm::alignTo(tile.getBytes(), alignment);
  return offset;
}

LogicalResult RingType::verify(ErrorFn emitError, CopyEngine engine, int stages,
                               ArrayRef<SmemType> tiles) {
  int fewest = engine == CopyEngine::CpAsync ? 2 : 1;
  if (stages < fewest || stages > mostStages)
    return emitError() << "expected " << fewest << " to " << mostStages << " stages, got "
                       << stages;
  if (!llvm::all_of(tiles, [](SmemType tile) { return tile.isDense(); }))
    return emitError() << "a ring's tiles have no gaps between their panels";
  return success();
}
