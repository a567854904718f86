// The rule of dependent launch: until it has waited, a thread touches only constants.

#include "dialects/tile/TileOps.h"

using namespace mlir;
using namespace warpsmith;
using namespace warpsmith::tile;

bool KernelOp::isConstant(Value memory) {
  auto argument = dyn_cast<BlockArgument>(memory);
  if (!argument || argument.getOwner()->getParentOp() != *this)
    return false;
  Attribute source = getSource(argument.getArgNumber());
  if (auto strided = dyn_cast<StridedAttr>(source))
    source = strided.getMemory();
  // The caller sets a cache's length before the run, and no kernel changes it.
  MemoryKind kind = cast<MemoryAttr>(source).getKind();
  return kind == MemoryKind::Constant || kind == MemoryKind::Length;
}

static bool isWait(Operation *op) {
  auto dependency = dyn_cast<GridDepOp>(op);
  return dependency && dependency.getAction() == GridAction::Wait;
}

static bool holds(Operation *outer, function_ref<bool(Operation *)> isSought) {
  auto stop = [&](Operation *op) {
    return isSought(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return outer->walk(stop).wasInterrupted();
}

bool KernelOp::isDependent() { return holds(*this, isWait); }

static void findEarlyAccesses(KernelOp kernel, Block &block, SmallVectorImpl<Operation *> &found) {
  auto mayChange = [&](Value operand) {
    return isa<BufferType, TensorMapType>(operand.getType()) && !kernel.isConstant(operand);
  };
  // Leaving must wait too, or the kernel could end before its predecessor. Faults need not wait.
  auto mustWait = [&](Operation *op) {
    return isa<LeaveOp>(op) || (!isa<FaultOp>(op) && llvm::any_of(op->getOperands(), mayChange));
  };
  for (Operation &op : block) {
    if (isWait(&op))
      return;
    // A wait in one role does not cover the other roles' threads, so the search continues.
    if (auto roles = dyn_cast<RolesOp>(op)) {
      for (RoleOp role : roles.getOps<RoleOp>())
        findEarlyAccesses(kernel, *role.getBody(), found);
    } else if (holds(&op, mustWait)) {
      return found.push_back(&op);
    }
  }
}

SmallVector<Operation *> KernelOp::getAccessesBeforeWait() {
  SmallVector<Operation *> found;
  findEarlyAccesses(*this, getBody().front(), found);
  return found;
}

LogicalResult KernelOp::verifyRegions() {
  if (!isDependent())
    return success();
  if (SmallVector<Operation *> early = getAccessesBeforeWait(); !early.empty())
    return early.front()->emitOpError(
        "comes before 'tile.grid_dep wait', so it may touch only constants");
  return success();
}
