// Verifiers and result types of the ops that compute on fragments.

#include "dialects/tile/TileOps.h"

#include <fmt/format.h>

using namespace mlir;
using namespace warpsmith;
using namespace warpsmith::tile;

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static FragType fragOf(Type type) {
  auto pending = dyn_cast<PendingType>(type);
  return pending ? pending.getFrag() : cast<FragType>(type);
}

static Point shapeOf(Value operand) {
  auto tile = dyn_cast<SmemType>(operand.getType());
  return tile ? tile.getShape() : cast<FragType>(operand.getType()).getShape();
}

static Type elementTypeOf(Value operand) {
  auto tile = dyn_cast<SmemType>(operand.getType());
  return tile ? tile.getElementType() : cast<FragType>(operand.getType()).getElementType();
}

FragType MmaOp::getAccumulatorType() { return fragOf(getType()); }
Type MmaOp::getOperandElementType() { return elementTypeOf(getLeft()); }
int MmaOp::getDepth() { return shapeOf(getLeft()).column; }

static const char *ptxTypeOf(Value operand, bool isUnsigned) {
  Type element = elementTypeOf(operand);
  if (element.isInteger())
    return isUnsigned ? "u8" : "s8";
  if (element.isFloat(8))
    return isa<Float8E5M2Type>(element) ? "e5m2" : "e4m3";
  return element.isF16() ? "f16" : element.isBF16() ? "bf16" : "tf32";
}

std::string MmaOp::getInstruction() {
  const char *sums = getOperandElementType().isInteger() ? "s32" : "f32";
  std::string types = fmt::format("{}.{}.{}", sums, ptxTypeOf(getLeft(), getLeftUnsigned()),
                                  ptxTypeOf(getRight(), getRightUnsigned()));
  if (isWarpgroup())
    return fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.{}",
                       getAccumulatorType().getShape().column, getInstructionDepth(), types);
  return fmt::format("mma.sync.aligned.m16n8k{}.row.col.{}.{}", getInstructionDepth(), types, sums);
}

static LogicalResult verifyOperandLayout(MmaOp op, Value operand, const Layout &expected) {
  auto frag = dyn_cast<FragType>(operand.getType());
  if (frag && frag.getLayout() != expected)
    return op.emitOpError("expected an operand laid out as ")
           << LayoutAttr::get(op.getContext(), expected) << ", got " << frag.getLayoutAttr();
  return success();
}

static LogicalResult verifyWarpgroupProduct(MmaOp op) {
  FragType accumulator = op.getAccumulatorType();
  Point shape = accumulator.getShape();
  if (shape.row % 64 || shape.column % 8 || shape.column > 256 ||
      accumulator.getLayout() != warpgroupAccumulatorLayout(shape))
    return op.emitOpError("needs a warpgroup's accumulator, at most 256 wide");
  if (accumulator.getElementType().isInteger() && shape.column > 32 && shape.column % 16)
    return op.emitOpError("needs integer sums that are at most 32 wide, or a multiple of 16");
  for (Value operand : {op.getLeft(), op.getRight()}) {
    auto tile = dyn_cast<SmemType>(operand.getType());
    if (tile && (tile.getSwizzle() < 32 || (tile.getTransposed() && tile.getElementBytes() != 2)))
      return op.emitOpError("reads swizzled tiles, and transposes only 16-bit ones");
  }
  return success();
}

static LogicalResult verifyWarpProduct(MmaOp op, int perRegister) {
  Layout layout = op.getAccumulatorType().getLayout();
  Layout atom({{2, {0, 1}}, {2, {8, 0}}}, {{4, {0, 2}}, {8, {1, 0}}}, layout.warps());
  bool atomsAreRuns = layout.ofRegister(1) == Point{0, 1} && layout.ofRegister(2) == Point{8, 0};
  if (layout.window({16, 8}) != atom || !atomsAreRuns || !isa<FragType>(op.getLeft().getType()))
    return op.emitOpError("needs two fragments and an accumulator made of 16x8 atoms");
  return verifyOperandLayout(op, op.getRight(),
                             rightOperandLayout(layout, op.getDepth(), perRegister));
}

LogicalResult MmaOp::verify() {
  FragType accumulator = getAccumulatorType();
  Type element = getOperandElementType();
  auto isFp8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  bool isPair = isa<Float16Type, BFloat16Type, Float32Type>(element)
                    ? element == elementTypeOf(getRight())
                    : isFp8(element) && isFp8(elementTypeOf(getRight()));
  bool areBytes = element.isInteger(8) && element == elementTypeOf(getRight());
  Type sums = accumulator.getElementType();
  if (areBytes ? !sums.isInteger(32) : !isPair || !sums.isF32())
    return emitOpError("multiplies two FP8, f16, bf16 or f32 operands into f32, or i8 into i32");
  if (!areBytes && (getLeftUnsigned() || getRightUnsigned()))
    return emitOpError("may mark only integers as unsigned");

  Point left = shapeOf(getLeft()), right = shapeOf(getRight());
  if (left.column != right.column || left.column % getInstructionDepth() ||
      accumulator.getShape() != Point{left.row, right.row})
    return emitOpError("cannot multiply ")
           << left.row << "x" << left.column << " by the transpose of " << right.row << "x"
           << right.column << " into " << accumulator << " in steps of " << getInstructionDepth();

  Type carried = getAccumulator() ? getAccumulator().getType() : getType();
  if (isa<PendingType>(getType()) != isWarpgroup() || fragOf(carried) != accumulator ||
      (isa<PendingType>(carried) && !isWarpgroup()))
    return emitOpError("must give its accumulator's type, pending exactly if it is a wgmma");

  int perRegister = 32 / element.getIntOrFloatBitWidth();
  if (failed(verifyFitsGroup(*this, accumulator)) ||
      failed(isWarpgroup() ? verifyWarpgroupProduct(*this) : verifyWarpProduct(*this, perRegister)))
    return failure();
  return verifyOperandLayout(*this, getLeft(),
                             leftOperandLayout(accumulator.getLayout(), getDepth(), perRegister));
}

LogicalResult AwaitOp::inferReturnTypes(MLIRContext *, std::optional<Location> location,
                                        Adaptor adaptor, SmallVectorImpl<Type> &types) {
  for (Type type : adaptor.getPending().getTypes()) {
    if (!isa<PendingType>(type))
      return emitOptionalError(location, "'tile.await' op takes pending results, got ", type);
    types.push_back(fragOf(type));
  }
  return success();
}

LogicalResult PinOp::verify() {
  unsigned bits = getType().getElementType().getIntOrFloatBitWidth();
  if (bits < 16 || bits * getType().getLayout().registerCount() % 32)
    return emitOpError("needs elements of 16 bits or more that fill 32-bit registers");
  return success();
}

//===----------------------------------------------------------------------===//
// Element by element, and row by row
//===----------------------------------------------------------------------===//

LogicalResult tile::verifyScalarRegion(Operation *op, ValueRange inputs, const Layout &layout) {
  Type i32 = IntegerType::get(op->getContext(), 32);
  SmallVector<Type> expected{i32, i32};
  for (auto [index, input] : llvm::enumerate(inputs)) {
    auto frag = cast<FragType>(input.getType());
    if (!layout.registersIn(frag.getLayout()))
      return op->emitOpError("input ") << index << " is held by other threads";
    expected.push_back(frag.getElementType());
  }
  Block &body = op->getRegion(0).front();
  if (!llvm::equal(body.getArgumentTypes(), expected))
    return op->emitOpError("expects its region to take (") << expected << ")";
  for (Operation &scalar : body)
    if (scalar.getNumRegions() ||
        (isa_and_present<TileDialect>(scalar.getDialect()) && !isa<FaultOp, YieldOp>(scalar)))
      return scalar.emitOpError("is not straight-line scalar code");
  return verifyFitsGroup(op, FragType::get(i32, layout));
}

LogicalResult MapOp::verifyRegions() {
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  Type element = getType().getElementType();
  if (!yield || yield.getNumOperands() != 1 || yield.getOperand(0).getType() != element)
    return emitOpError("must yield one ") << element;
  return verifyScalarRegion(*this, getInputs(), getType().getLayout());
}

LogicalResult ReduceOp::inferReturnTypes(MLIRContext *, std::optional<Location>, Adaptor adaptor,
                                         SmallVectorImpl<Type> &types) {
  auto input = cast<FragType>(adaptor.getInput().getType());
  types.push_back(FragType::get(input.getElementType(), input.getLayout().collapsed(Axis::Column)));
  return success();
}

LogicalResult ReduceOwnOp::inferReturnTypes(MLIRContext *, std::optional<Location>, Adaptor adaptor,
                                            SmallVectorImpl<Type> &types) {
  auto input = cast<FragType>(adaptor.getInput().getType());
  types.push_back(FragType::get(input.getElementType(), input.getLayout().columnPerThread()));
  return success();
}

LogicalResult tile::verifyReduction(Operation *op, arith::AtomicRMWKind kind, FragType type) {
  using Kind = arith::AtomicRMWKind;
  Type element = type.getElementType();
  bool combinesFloats = llvm::is_contained(
      {Kind::addf, Kind::mulf, Kind::maximumf, Kind::minimumf, Kind::maxnumf, Kind::minnumf}, kind);
  if (kind == Kind::assign || combinesFloats != isa<FloatType>(element))
    return op->emitOpError("cannot combine ") << element << " with " << stringifyEnum(kind);
  return verifyFitsGroup(op, type);
}

LogicalResult ReduceOp::verify() {
  if (getCluster() && (*this)->getParentOfType<RoleOp>())
    return emitOpError("needs all warps of the block to reduce across a cluster");
  return verifyReduction(*this, getKind(), getType());
}

LogicalResult ReduceOwnOp::verify() { return verifyReduction(*this, getKind(), getType()); }

bool ReduceOp::sharesTotals() {
  constexpr int fewLoads = 16;
  Layout layout = getInput().getType().getLayout();
  int loads = getType().getLayout().registerCount() * layout.warpsPerRow();
  return getCluster() || (layout.ofLane(1).row && layout.warpsPerRow() > 1 && loads > fewLoads);
}

static int bytesOf(FragType frag) {
  return llvm::divideCeil(frag.getElementType().getIntOrFloatBitWidth(), 8);
}

int ReduceOp::getSharedBytes() {
  int rows = getType().getShape().row, parts = getInput().getType().getLayout().warpsPerRow();
  if (sharesTotals())
    return llvm::alignTo(rows * (parts + 2) * bytesOf(getType()), 16);
  return parts > 1 ? rows * parts * sizeof(int64_t) : 0;
}

LogicalResult AnyOp::verify() {
  FragType input = getInput().getType();
  if (!input.getElementType().isInteger(1))
    return emitOpError("needs elements of i1, got ") << input.getElementType();
  return verifyFitsGroup(*this, input);
}

LogicalResult ScanOp::verify() {
  Layout layout = getType().getLayout();
  int reach = 0;
  for (ArrayRef<Digit> digits : {layout.lanes(), layout.warps()}) {
    auto along = llvm::filter_to_vector(digits, [](Digit digit) { return digit.step.column; });
    if (along.size() > 1 || (reach && !along.empty() && along[0].step.column != reach))
      return emitOpError("needs neighbouring runs in successive lanes, then in successive warps");
    reach = along.empty() ? 0 : along[0].step.column * along[0].size;
  }
  return verifyFitsGroup(*this, getType());
}

int ScanOp::getSharedBytes() {
  Layout layout = getType().getLayout();
  Point shape = layout.shape();
  int totals = shape.row * layout.warpsPerRow() * (shape.column / layout.threadSpan().column);
  return layout.warpsPerRow() > 1 ? llvm::alignTo(totals * bytesOf(getType()), 16) : 0;
}

LogicalResult SliceOp::verify() {
  FragType source = getSource().getType();
  Point origin{int(getRow()), int(getColumn())};
  if (source.getElementType() != getType().getElementType() ||
      !getType().getLayout().registersIn(source.getLayout(), origin))
    return emitOpError("asks for elements that its threads do not hold");
  return success();
}

LogicalResult TransposeOp::inferReturnTypes(MLIRContext *, std::optional<Location> location,
                                            Adaptor adaptor, SmallVectorImpl<Type> &types) {
  Type source = adaptor.getSource().getType();
  if (auto frag = dyn_cast<FragType>(source))
    types.push_back(FragType::get(frag.getElementType(), frag.getLayout().transposed()));
  else if (auto tile = dyn_cast<SmemType>(source))
    types.push_back(tile.getTransposedType());
  else
    return emitOptionalError(location, "'tile.transpose' op takes a tile, got ", source);
  return success();
}
