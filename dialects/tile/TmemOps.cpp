// Verifiers of tensor memory's types and ops.

#include "dialects/tile/TileOps.h"

using namespace mlir;
using namespace warpsmith::tile;

using ErrorFn = function_ref<InFlightDiagnostic()>;

LogicalResult TmemType::verify(ErrorFn emitError, int rows, int columns) {
  if ((rows != 64 && rows != 128) || columns < 16 || columns > 256 || columns % 16)
    return emitError() << "expected 64 or 128 rows, and a multiple of 16 columns up to 256, got "
                       << rows << " x " << columns;
  return success();
}

LogicalResult TmemRingType::verify(ErrorFn emitError, int stages, TmemType tile) {
  if (int most = TmemType::columnsPerSm / tile.getPitch(); stages < 1 || stages > most)
    return emitError() << "tensor memory holds 1 to " << most << " such stages, got " << stages;
  return success();
}

bool warpsmith::tile::isInIssuingRole(Operation *op) {
  auto role = op->getParentOfType<RoleOp>();
  return role && role.walk([](TmemMmaOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

static LogicalResult verifyUser(Operation *op) {
  auto role = op->getParentOfType<RoleOp>();
  if (isa<AcquireOp, CommitOp>(op) && !isInIssuingRole(op))
    return op->emitOpError("must be in the role that multiplies into tensor memory");
  if (isa<WaitOp, ReleaseOp>(op) &&
      (!role || role.getSingle() || role.getGroups() != 1 || role.getWarps() != warpsPerWarpgroup))
    return op->emitOpError("needs a role of one warpgroup to take sums from tensor memory");
  return success();
}

LogicalResult TmemRingOp::verify() {
  Block &body = *(*this)->getBlock();
  if (!llvm::hasSingleElement(body.getOps<TmemRingOp>()))
    return emitOpError("must be the kernel's only one");
  auto roles = body.getOps<RolesOp>();
  if (roles.empty() || (*roles.begin())->isBeforeInBlock(*this))
    return emitOpError("must come before the first tile.roles, which readies its barriers");

  int blocks = cast<KernelOp>(body.getParentOp()).getCluster();
  TmemType tile = getType().getTile();
  if (blocks > 2 || (blocks == 2 && (tile.getRows() != 128 || tile.getColumns() % 32)))
    return emitOpError("needs single blocks, or pairs with 128 rows and a multiple of 32 columns");

  bool isAllocated = false;
  WalkResult walk = body.walk([&](Operation *op) -> WalkResult {
    isAllocated |= op == *this;
    auto dependency = dyn_cast<GridDepOp>(op);
    if (!isAllocated && dependency && dependency.getAction() == GridAction::Signal)
      return op->emitOpError("would let the next kernel take the tensor memory first");
    if (isAllocated && isa<LeaveOp>(op))
      return op->emitOpError("would leave tensor memory allocated");
    return llvm::is_contained(op->getOperands(), getResult()) ? verifyUser(op) : success();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult TmemMmaOp::verify() {
  SmemType left = getLeft().getType(), right = getRight().getType();
  TmemType sums = getSums().getType();
  if (!areFloatFactors(left.getElementType(), right.getElementType()))
    return emitOpError("multiplies two FP8, f16, bf16 or f32 operands");
  if (failed(verifyHasDescriptor(*this, left)) || failed(verifyHasDescriptor(*this, right)))
    return failure();
  auto role = (*this)->getParentOfType<RoleOp>();
  if (!role || !role.getSingle())
    return emitOpError("needs a role that a single thread runs");
  int blocks = role->getParentOfType<KernelOp>().getCluster();
  if (left.getColumns() != right.getColumns() || left.getColumns() * left.getElementBytes() % 32 ||
      sums.getShape() != Point{left.getRows(), blocks * right.getRows()})
    return emitOpError("cannot multiply ")
           << left.getRows() << "x" << left.getColumns() << " by the transpose of "
           << blocks * right.getRows() << "x" << right.getColumns() << " into " << sums
           << " in steps of 32 bytes";

  WalkResult walk = role.walk([](ReleaseOp release) -> WalkResult {
    auto ring = release.getRing().getDefiningOp<RingOp>();
    if (ring && ring.getMulticast())
      return release.emitOpError("cannot give a multicast ring back after tcgen05 products");
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult TmemLoadOp::verify() {
  TmemType source = getSource().getType();
  Point shape = getType().getShape();
  if (shape.row != source.getRows() || shape.column % 8 || getColumn() % 8 ||
      int64_t(getColumn()) + shape.column > source.getColumns())
    return emitOpError("reads all rows, and whole eights of the columns, of ") << source;
  auto expected = FragType::get(Float32Type::get(getContext()), tensorMemoryLayout(shape));
  if (getType() != expected)
    return emitOpError("must give ") << expected;
  return verifyFitsGroup(*this, getType());
}
