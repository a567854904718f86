// Verifiers of kernels, roles and barriers.

#include "arch-tables/Target.h"
#include "dialects/tile/TileOps.h"

#include "mlir/Interfaces/FunctionImplementation.h"

using namespace mlir;
using namespace warpsmith;
using namespace warpsmith::tile;

int tile::groupWarps(Operation *op) {
  if (auto role = op->getParentOfType<RoleOp>())
    return role.getWarps();
  auto kernel = op->getParentOfType<KernelOp>();
  return kernel ? kernel.getWarps() : 0;
}

LogicalResult tile::verifyFitsGroup(Operation *op, FragType type) {
  int warps = type.getLayout().warpCount();
  if (warps != groupWarps(op))
    return op->emitOpError("has a fragment over ")
           << warps << " warps, but " << groupWarps(op) << " run it";
  return success();
}

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &state) {
  auto makeType = [](Builder &builder, ArrayRef<Type> arguments, ArrayRef<Type> results,
                     function_interface_impl::VariadicFlag,
                     std::string &) { return builder.getFunctionType(arguments, results); };
  return function_interface_impl::parseFunctionOp(
      parser, state, /*allowVariadic=*/false, getFunctionTypeAttrName(state.name), makeType,
      getArgAttrsAttrName(state.name), getResAttrsAttrName(state.name));
}

void KernelOp::print(OpAsmPrinter &printer) {
  function_interface_impl::printFunctionOp(printer, *this, /*isVariadic=*/false,
                                           getFunctionTypeAttrName(), getArgAttrsAttrName(),
                                           getResAttrsAttrName());
}

static bool canPass(Attribute source, Type type) {
  if (auto map = dyn_cast<TensorMapType>(type)) {
    auto strided = dyn_cast_or_null<StridedAttr>(source);
    return strided && int(strided.getExtents().size()) == map.getRank();
  }
  if (isa<BufferType>(type))
    return isa_and_nonnull<MemoryAttr>(source);
  return (type.isInteger(32) || type.isInteger(64)) && isa_and_nonnull<sym::DimAttr>(source);
}

LogicalResult KernelOp::verify() {
  if (!findTarget(getTarget()))
    return emitOpError("names the unknown target '") << getTarget() << "'";
  if (getBody().empty())
    return emitOpError("needs a body");
  for (auto [index, type] : llvm::enumerate(getArgumentTypes()))
    if (!canPass(getSource(index), type))
      return emitOpError("argument ")
             << index << " needs a '" << TileDialect::sourceAttrName << "' that gives " << type;
  return success();
}

static bool needsWarpgroups(RoleOp role) {
  auto stop = [](Operation *op) {
    auto mma = dyn_cast<MmaOp>(op);
    return isa<TmemLoadOp, TmemStoreOp>(op) || (mma && mma.isWarpgroup()) ? WalkResult::interrupt()
                                                                          : WalkResult::advance();
  };
  return role.walk(stop).wasInterrupted();
}

/// Whether `role`, from warp `first` on, lies in the last warpgroup with neighbours that set the
/// same registers.
static bool sharesRegisterCount(RoleOp role, unsigned first, unsigned blockWarps) {
  auto agrees = [&](Operation *op) {
    auto other = dyn_cast_or_null<RoleOp>(op);
    return !other || other.getRegisters() == role.getRegisters();
  };
  return blockWarps % warpsPerWarpgroup == 0 && first + warpsPerWarpgroup >= blockWarps &&
         agrees(role->getNextNode()) &&
         (first % warpsPerWarpgroup == 0 || agrees(role->getPrevNode()));
}

LogicalResult RolesOp::verifyRegions() {
  auto kernel = cast<KernelOp>((*this)->getParentOp());
  unsigned warps = 0, registers = 0;
  for (Operation &op : *getBody()) {
    auto role = dyn_cast<RoleOp>(op);
    if (!role)
      return op.emitOpError("is not a role");
    unsigned roleWarps = role.getGroups() * role.getWarps();
    bool setsOwnCount = role.getRegisters() && !sharesRegisterCount(role, warps, kernel.getWarps());
    if ((setsOwnCount || needsWarpgroups(role)) &&
        (warps % warpsPerWarpgroup || roleWarps % warpsPerWarpgroup))
      return role.emitOpError(
          "must be whole warpgroups to set registers or use wgmma or tensor memory");
    warps += roleWarps;
    registers += roleWarps * warpSize * role.getRegisters().value_or(0);
  }
  if (warps != kernel.getWarps())
    return emitOpError("deals out ") << warps << " warps of " << kernel.getWarps();
  if (unsigned available = Target::registersPerSm / kernel.getBlocksPerSm(); registers > available)
    return emitOpError("asks for ") << registers << " registers of " << available;
  return success();
}

static LogicalResult verifyTakesIndex(Operation *op) {
  Region &region = op->getRegion(0);
  if (region.getNumArguments() != 1 || !region.getArgument(0).getType().isInteger(32))
    return op->emitOpError("expects its body to take one i32");
  return success();
}

/// Whether `op` holds a barrier, or an instruction that a whole warp must execute.
static bool isCollective(Operation *op) {
  if (auto wait = dyn_cast<WaitOp>(op)) {
    auto ring = dyn_cast<RingType>(wait.getRing().getType());
    return ring && ring.getEngine() == CopyEngine::CpAsync;
  }
  return isa<SyncOp, TurnOp, TicketOp, CloseOp, CopyOutOp, DrainOp, PublishOp, LoadOp, StoreOp,
             MmaOp, ScaledMmaOp, AwaitOp, ReduceOp, ReduceSegmentsOp, ScanOp, AnyOp, TmemLoadOp,
             TmemStoreOp>(op);
}

LogicalResult RoleOp::verifyRegions() {
  if (uint32_t count = getRegisters().value_or(24); count < 24 || count > 256 || count % 8)
    return emitOpError("expected a multiple of 8 registers from 24 to 256, got ") << count;
  if (failed(verifyTakesIndex(*this)))
    return failure();
  if (!getSingle())
    return success();
  if (getGroups() != 1 && !isInIssuingRole(*this))
    return emitOpError("has one group if it is single, unless it multiplies into tensor memory");
  WalkResult result = walk([](Operation *op) -> WalkResult {
    if (isCollective(op))
      return op->emitOpError("needs all threads of its group, but a single one runs it");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult verifyInRoleOfGroups(Operation *op) {
  auto role = op->getParentOfType<RoleOp>();
  if (!role || role.getGroups() < 2)
    return op->emitOpError("needs a role of several groups");
  return success();
}

LogicalResult WorkOp::verify() {
  if (getAlternating() && failed(verifyInRoleOfGroups(*this)))
    return failure();
  return verifyTakesIndex(*this);
}

LogicalResult TurnOp::verify() { return verifyInRoleOfGroups(*this); }

LogicalResult SyncOp::verify() {
  auto role = (*this)->getParentOfType<RoleOp>();
  if (getScope() != SyncScope::Cluster || !role)
    return success();
  if (role != (*this)->getParentOp() || role.getSingle())
    return emitOpError("would wait for threads that do not run it");
  for (RoleOp other : role->getBlock()->getOps<RoleOp>())
    for (SyncOp sync : other.getOps<SyncOp>())
      if (other != role && sync.getScope() == SyncScope::Cluster)
        return emitOpError("waits for the other roles to end, so only one role may have any");
  return success();
}

LogicalResult TicketOp::verify() {
  if (Type element = getCounters().getType().getElementType(); !element.isInteger(32))
    return emitOpError("counts in i32, got ") << element;
  return success();
}
