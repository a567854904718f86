// Verifiers of the ops that serve quantised products.

#include "dialects/tile/TileOps.h"

using namespace mlir;
using namespace warpsmith::tile;

/// A row of an operand is read 16 bytes at a time, a word by each of four lanes.
static constexpr int wordBits = 32, groupBytes = 16, lanesPerRow = 4;

static int bitsOf(FragType frag) { return frag.getElementType().getIntOrFloatBitWidth(); }

//===----------------------------------------------------------------------===//
// Dequantising
//===----------------------------------------------------------------------===//

DequantizeOp::Source DequantizeOp::getSource(Point point) {
  int perGroup = 8 * groupBytes / getCodeType().getIntOrFloatBitWidth();
  int perPosition = lanesPerRow * wordBits / bitsOf(getType());
  int column = getColumn() + point.column, group = column / perGroup;
  int stored = getPrepared() ? column : group * perGroup;
  return {.word = {point.row, group * groupBytes},
          .position = column % perGroup / perPosition,
          .block = {point.row, getBlock() ? stored / int(getBlock()) : 0}};
}

static bool isOperand(FragType frag) {
  int perWord = wordBits / bitsOf(frag);
  Layout layout = frag.getLayout();
  Digits lanes{{lanesPerRow, {0, perWord}}, {8, {1, 0}}};
  return layout.lanes() == ArrayRef(lanes) && layout.runLength(Axis::Column) == perWord;
}

LogicalResult DequantizeOp::verify() {
  Type code = getCodeType(), wide = getType().getElementType();
  FragType codes = getCodes().getType();
  if (!isa<Float8E4M3FNType, Float8E5M2Type, Float4E2M1FNType>(code) &&
      !code.isSignlessInteger(4) && !code.isSignlessInteger(8))
    return emitOpError("knows no codes of ") << code;
  if (bitsOf(codes) != 8 || !isa<Float16Type, BFloat16Type, Float32Type>(wide) ||
      !isOperand(codes) || !isOperand(getType()) ||
      codes.getLayout().warps() != getType().getLayout().warps())
    return emitOpError("turns an MMA operand of bytes into one of f16, bf16 or f32");
  for (Value side : {Value(getZeros()), Value(getScales())}) {
    Type element = side ? cast<FragType>(side.getType()).getElementType() : wide;
    if (element != wide && !isa<Float8E4M3FNType, Float8E8M0FNUType>(element))
      return emitOpError("needs scales and zeros of E4M3, E8M0 or the result's type");
  }

  Layout layout = getType().getLayout();
  auto lacks = [](Value frag, Point point) {
    return frag && !cast<FragType>(frag.getType()).getLayout().findRegister(point);
  };
  for (int index = 0; index < layout.registerCount(); ++index) {
    Source source = getSource(layout.ofRegister(index));
    if (lacks(getCodes(), source.word) || lacks(getZeros(), source.block) ||
        lacks(getScales(), source.block))
      return emitOpError("asks for elements that its threads do not hold");
  }
  return verifyFitsGroup(*this, getType());
}

LogicalResult AdvanceOp::verify() {
  SmemType tile = getType();
  if (tile.getTransposed() || tile.getColumns() * tile.getElementBytes() != groupBytes ||
      !llvm::all_of((*this)->getUsers(), llvm::IsaPred<LoadOp>))
    return emitOpError("needs a tile with rows of 16 bytes, which is then only loaded from");
  return success();
}

//===----------------------------------------------------------------------===//
// Block-scaled products
//===----------------------------------------------------------------------===//

bool warpsmith::tile::areScaledFactors(Type left, Type right, Type scale, int blocks) {
  bool isFp8 = left.isFloat(8) && areFloatFactors(left, right);
  bool isFp4 = left.isInteger(8) && right.isInteger(8);
  return isa<Float8E8M0FNUType>(scale) ? (isFp8 && blocks == 1) || (isFp4 && blocks == 2)
                                       : isa<Float8E4M3FNType>(scale) && isFp4 && blocks == 4;
}

LogicalResult ScaledMmaOp::verify() {
  FragType left = getLeft().getType(), right = getRight().getType();
  FragType scales = getLeftScales().getType();
  int blocks = scales.getShape().column;
  bool isKnown = areScaledFactors(left.getElementType(), right.getElementType(),
                                  scales.getElementType(), blocks);
  if (!isKnown || scales.getElementType() != getRightScales().getType().getElementType() ||
      !getType().getElementType().isF32())
    return emitOpError("multiplies MXFP8, MXFP4 or NVFP4 into f32");

  constexpr int depth = 2 * groupBytes, perWord = wordBits / 8;
  Layout sums = getType().getLayout(), rightLayout = rightOperandLayout(sums, depth, perWord);
  const Layout expected[] = {leftOperandLayout(sums, depth, perWord),
                             leftScalesLayout(sums, blocks), rightLayout,
                             scalesLayout(rightLayout, blocks)};
  for (auto [operand, layout] : llvm::zip(getOperands(), expected))
    if (auto frag = cast<FragType>(operand.getType()); frag.getLayout() != layout)
      return emitOpError("expected an operand laid out as ")
             << LayoutAttr::get(getContext(), layout) << ", got " << frag.getLayoutAttr();
  return verifyFitsGroup(*this, getType());
}

//===----------------------------------------------------------------------===//
// Pieces and segments
//===----------------------------------------------------------------------===//

Point JoinOp::getOrigin(int piece) {
  Point shape = cast<FragType>(getPieces().front().getType()).getShape();
  int across = std::max(getType().getShape().column / shape.column, 1);
  return {piece / across * shape.row, piece % across * shape.column};
}

LogicalResult JoinOp::verify() {
  if (getPieces().empty())
    return emitOpError("needs at least one piece");
  auto piece = cast<FragType>(getPieces().front().getType());
  Layout whole = getType().getLayout();
  int count = getPieces().size();
  auto isSlice = [&](int index) {
    return piece.getLayout().registersIn(whole, getOrigin(index)).has_value();
  };
  if (piece.getElementType() != getType().getElementType() ||
      count * piece.getLayout().registerCount() != whole.registerCount() ||
      !llvm::all_of(llvm::seq(count), isSlice))
    return emitOpError("needs the slices of its result, each once");
  return success();
}

LogicalResult ReduceSegmentsOp::verify() {
  if (!getType().getLayout().keepsSegmentsInWarps(getLength()))
    return emitOpError("needs whole segments, a power of two long, that each lie in one warp");
  return verifyReduction(*this, getKind(), getType());
}
