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

static LogicalResult inferStage(std::optional<Location> location, ValueRange operands,
                                SmallVectorImpl<Type> &types) {
  Type type = operands.front().getType();
  if (auto inTensorMemory = dyn_cast<TmemRingType>(type))
    llvm::append_range(types, inTensorMemory.getTiles());
  else if (auto ring = dyn_cast<RingType>(type))
    llvm::append_range(types, ring.getTiles());
  else
    return emitOptionalError(location, "expected a ring, got ", type);
  return success();
}

LogicalResult AcquireOp::inferReturnTypes(MLIRContext *, std::optional<Location> location,
                                          Adaptor adaptor, SmallVectorImpl<Type> &types) {
  return inferStage(location, adaptor.getOperands(), types);
}

LogicalResult WaitOp::inferReturnTypes(MLIRContext *, std::optional<Location> location,
                                       Adaptor adaptor, SmallVectorImpl<Type> &types) {
  return inferStage(location, adaptor.getOperands(), types);
}
