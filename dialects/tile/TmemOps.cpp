// Tensor memory's types and ops: where tiles lie, and the verifiers.

#include "dialects/tile/TileOps.h"

using namespace mlir;
using namespace warpsmith::tile;

using ErrorFn = function_ref<InFlightDiagnostic()>;

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

LogicalResult TmemType::verify(ErrorFn emitError, int rows, int columns, Type element) {
  auto expect = [&](bool holds, StringRef what) -> LogicalResult {
    if (holds)
      return success();
    return emitError() << "expected " << what << ", got " << rows << " x " << columns;
  };
  auto isMultiple = [](int count, int unit) {
    return count > 0 && count <= 256 && count % unit == 0;
  };
  if (element.isF32())
    return expect((rows == 64 || rows == 128) && isMultiple(columns, 16),
                  "64 or 128 rows, and a multiple of 16 columns up to 256");
  if (isa<Float16Type, BFloat16Type>(element))
    return expect(rows == 128 && isMultiple(columns, 16),
                  "128 rows, and a multiple of 16 columns up to 256");
  if (isa<Float8E8M0FNUType, Float8E4M3FNType>(element))
    return expect(isMultiple(rows, warpSize) && isMultiple(columns, scalesPerWord),
                  "a multiple of 32 rows and of 4 columns, each up to 256");
  return emitError() << "tensor memory holds f32, f16, bf16, f8E8M0FNU or f8E4M3FN, got "
                     << element;
}

/// The scales of row r lie in lane r % 32 of each quarter. Four of them make a word, beside which
/// lie those of the rows 32, 64 and so on further down.
int TmemType::getOffset(int column) const {
  if (holdsScales())
    return column / scalesPerWord * int(llvm::alignTo(getRows() / warpSize, getAlignment()));
  return column * int(getElementType().getIntOrFloatBitWidth()) / 32;
}

Layout TmemType::getLayout(int columns) const {
  if (!holdsScales())
    return tensorMemoryLayout({getRows(), columns});
  return {{{columns, {0, 1}}, {getRows() / warpSize, {warpSize, 0}}},
          {{warpSize, {1, 0}}},
          {{warpsPerWarpgroup, {0, 0}}}};
}

/// A stage ends on the strictest alignment of any of its tiles.
static int offsetInStage(ArrayRef<TmemType> tiles, size_t index) {
  int end = 0, strictest = 1;
  for (TmemType tile : tiles.take_front(index)) {
    end = llvm::alignTo(end, tile.getAlignment()) + tile.getWords();
    strictest = std::max(strictest, tile.getAlignment());
  }
  return llvm::alignTo(end, index < tiles.size() ? tiles[index].getAlignment() : strictest);
}

int TmemRingType::getTileOffset(size_t index) const { return offsetInStage(getTiles(), index); }

LogicalResult TmemRingType::verify(ErrorFn emitError, int stages, ArrayRef<TmemType> tiles) {
  if (tiles.empty())
    return emitError() << "a stage needs a tile";
  int most = TmemType::wordsPerLane / offsetInStage(tiles, tiles.size());
  if (stages < 1 || stages > most)
    return emitError() << "tensor memory holds 1 to " << most << " such stages, got " << stages;
  return success();
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

bool warpsmith::tile::isInIssuingRole(Operation *op) {
  auto role = isa<RoleOp>(op) ? cast<RoleOp>(op) : op->getParentOfType<RoleOp>();
  return role && role.walk([](TmemMmaOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

static bool fills(Operation *step) { return isa<AcquireOp, CommitOp>(step); }

int TmemRingOp::getGroups() {
  auto role = use_empty() ? RoleOp() : (*getResult().user_begin())->getParentOfType<RoleOp>();
  return role ? role.getGroups() : 1;
}

bool TmemRingOp::isFilledByProducts() {
  return llvm::any_of(getResult().getUsers(),
                      [](Operation *step) { return fills(step) == isInIssuingRole(step); });
}

static int wordsUpTo(Block &body, Operation *end) {
  int words = 0;
  for (TmemRingOp ring : body.getOps<TmemRingOp>()) {
    if (ring == end)
      break;
    words += ring.getGroups() * ring.getType().getWords();
  }
  return words;
}

int TmemRingOp::getWordsBefore() { return wordsUpTo(*(*this)->getBlock(), *this); }
int TmemRingOp::getWordsOfAll() { return wordsUpTo(*(*this)->getBlock(), nullptr); }

static LogicalResult verifySteps(TmemRingOp ring) {
  RoleOp ends[2];
  for (Operation *step : ring->getUsers()) {
    if (!isa<AcquireOp, CommitOp, WaitOp, ReleaseOp>(step))
      return step->emitOpError("cannot take a ring in tensor memory");
    auto role = step->getParentOfType<RoleOp>();
    if (!role ||
        (!isInIssuingRole(role) && (role.getSingle() || role.getWarps() != warpsPerWarpgroup)))
      return step->emitOpError(
          "must be in the role that multiplies into tensor memory, or in one of warpgroups");
    RoleOp &mine = ends[fills(step)], other = ends[!fills(step)];
    if ((mine && mine != role) || (other && isInIssuingRole(other) == isInIssuingRole(role)))
      return ring.emitOpError("needs one role that multiplies at one end, and one of warpgroups at "
                              "the other");
    if (other && other.getGroups() != role.getGroups())
      return ring.emitOpError("needs as many groups at one end as at the other");
    mine = role;
  }
  return success();
}

LogicalResult TmemRingOp::verify() {
  Block &body = *(*this)->getBlock();
  auto roles = body.getOps<RolesOp>();
  if (roles.empty() || (*roles.begin())->isBeforeInBlock(*this))
    return emitOpError("must come before the first tile.roles, which readies its barriers");

  int blocks = cast<KernelOp>(body.getParentOp()).getCluster();
  auto suitsPair = [](TmemType tile) {
    return !tile.holdsSums() || (tile.getRows() == 128 && tile.getColumns() % 32 == 0);
  };
  if (blocks > 2 || (blocks == 2 && !llvm::all_of(getType().getTiles(), suitsPair)))
    return emitOpError("needs single blocks, or pairs with 128 rows and a multiple of 32 columns");
  if (failed(verifySteps(*this)))
    return failure();
  if (!allocates())
    return success();
  if (getWordsOfAll() > TmemType::wordsPerLane)
    return emitOpError("and the kernel's other rings need ")
           << getWordsOfAll() << " columns of tensor memory, which has " << TmemType::wordsPerLane;

  int issuers = 0;
  for (RoleOp role : (*roles.begin()).getOps<RoleOp>())
    issuers += isInIssuingRole(role) ? role.getGroups() : 0;
  if (blocks == 2 && issuers > 1)
    return emitOpError("lets only one thread of each block multiply in a pair");

  bool isAllocated = false;
  WalkResult walk = body.walk([&](Operation *op) -> WalkResult {
    isAllocated |= op == *this;
    auto dependency = dyn_cast<GridDepOp>(op);
    if (!isAllocated && dependency && dependency.getAction() == GridAction::Signal)
      return op->emitOpError("would let the next kernel take the tensor memory first");
    if (isAllocated && isa<LeaveOp>(op))
      return op->emitOpError("would leave tensor memory allocated");
    return success();
  });
  return failure(walk.wasInterrupted());
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static constexpr int stepBytes = 32;

Type TmemMmaOp::getLeftElementType() {
  auto shared = dyn_cast<SmemType>(getLeft().getType());
  return shared ? shared.getElementType() : cast<TmemType>(getLeft().getType()).getElementType();
}

int TmemMmaOp::getSteps() {
  SmemType right = getRight().getType();
  return right.getColumns() * right.getElementBytes() / stepBytes;
}

static LogicalResult verifyScales(TmemMmaOp op) {
  TmemType left = op.getLeftScales().getType(), right = op.getRightScales().getType();
  Point sums = op.getSums().getType().getShape();
  int columns = left.getColumns();
  if (sums.row != 128 || left.getRows() != sums.row ||
      right.getShape() != Point{sums.column, columns})
    return op.emitOpError("needs 128 rows of sums, and as many scales for each row and column");
  if (columns % op.getSteps() || left.getElementType() != right.getElementType() ||
      !areScaledFactors(op.getLeftElementType(), op.getRight().getType().getElementType(),
                        left.getElementType(), columns / op.getSteps()))
    return op.emitOpError("needs the codes and scales of MXFP8, MXFP4 or NVFP4");
  return success();
}

LogicalResult TmemMmaOp::verify() {
  auto shared = dyn_cast<SmemType>(getLeft().getType());
  Point left = shared ? shared.getShape() : cast<TmemType>(getLeft().getType()).getShape();
  SmemType right = getRight().getType();
  TmemType sums = getSums().getType();
  if (!sums.holdsSums() || (!shared && !getLeftElementType().isFloat(16)))
    return emitOpError("needs sums of f32, and takes only a 16-bit operand from tensor memory");
  if (!getLeftScales() && !areFloatFactors(getLeftElementType(), right.getElementType()))
    return emitOpError("multiplies two FP8, f16, bf16 or f32 operands");
  if ((shared && failed(verifyHasDescriptor(*this, shared))) ||
      failed(verifyHasDescriptor(*this, right)))
    return failure();
  auto role = (*this)->getParentOfType<RoleOp>();
  if (!role || !role.getSingle())
    return emitOpError("needs a role that a single thread runs");
  int blocks = role->getParentOfType<KernelOp>().getCluster();
  if (left.column != right.getColumns() || left.column * right.getElementBytes() % stepBytes ||
      sums.getShape() != Point{left.row, blocks * right.getRows()})
    return emitOpError("cannot multiply ")
           << left.row << "x" << left.column << " by the transpose of " << blocks * right.getRows()
           << "x" << right.getColumns() << " into " << sums << " in steps of 32 bytes";
  if (getLeftScales() && failed(verifyScales(*this)))
    return failure();

  WalkResult walk = role.walk([](ReleaseOp release) -> WalkResult {
    auto ring = release.getRing().getDefiningOp<RingOp>();
    if (ring && ring.getMulticast())
      return release.emitOpError("cannot give a multicast ring back after tcgen05 products");
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

static LogicalResult verifyMove(Operation *op, TmemType tile, int64_t column, FragType frag) {
  Point shape = frag.getShape();
  if (tile.holdsScales() && (column || shape != tile.getShape()))
    return op->emitOpError("moves all scales of ") << tile;
  if (!tile.holdsScales() && (shape.row != tile.getRows() || shape.column % 8 || column % 8 ||
                              column + shape.column > tile.getColumns()))
    return op->emitOpError("moves all rows, and whole eights of the columns, of ") << tile;
  auto expected = FragType::get(tile.getElementType(), tile.getLayout(shape.column));
  if (frag != expected)
    return op->emitOpError("must move ") << expected;
  return verifyFitsGroup(op, frag);
}

LogicalResult TmemLoadOp::verify() {
  if (!getSource().getType().holdsSums())
    return emitOpError("reads only sums");
  return verifyMove(*this, getSource().getType(), getColumn(), getType());
}

LogicalResult TmemStoreOp::verify() {
  return verifyMove(*this, getDestination().getType(), getColumn(), getValue().getType());
}
