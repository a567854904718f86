// The verifier of a ring, and the types of its stages.

#include "dialects/tile/TileOps.h"

using namespace mlir;
using namespace warpsmith::tile;

LogicalResult RingOp::verify() {
  bool isTma = getType().getEngine() == CopyEngine::Tma;
  if (isTma != getConsumers().has_value() || (getMulticast() && !isTma))
    return emitOpError("has consumers, and may multicast, exactly when TMA fills it");
  auto roles = (*this)->getBlock()->getOps<RolesOp>();
  if (isTma && (roles.empty() || (*roles.begin())->isBeforeInBlock(*this)))
    return emitOpError("must come before the first tile.roles, which readies its barriers");
  return success();
}

static LogicalResult inferStage(ValueRange operands, SmallVectorImpl<Type> &types) {
  llvm::append_range(types, cast<RingType>(operands.front().getType()).getTiles());
  return success();
}

LogicalResult AcquireOp::inferReturnTypes(MLIRContext *, std::optional<Location>, Adaptor adaptor,
                                          SmallVectorImpl<Type> &types) {
  return inferStage(adaptor.getOperands(), types);
}

LogicalResult WaitOp::inferReturnTypes(MLIRContext *, std::optional<Location>, Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  return inferStage(adaptor.getOperands(), types);
}
