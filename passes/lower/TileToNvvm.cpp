#include "passes/lower/KernelLowering.h"
#include "passes/lower/Lowerable.h"
#include "passes/lower/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {
#define GEN_PASS_DEF_TILETONVVM
#include "passes/lower/Passes.h.inc"

static constexpr llvm::StringLiteral sharedSymbol = "shared_memory";

static Type pointerTo(NVVM::NVVMMemorySpace space, MLIRContext *context) {
  return LLVM::LLVMPointerType::get(context, static_cast<unsigned>(space));
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

static FragType fragOf(Type type) {
  auto pending = dyn_cast<PendingType>(type);
  return pending ? pending.getFrag() : dyn_cast<FragType>(type);
}

/// Narrow elements stay packed, so that an operand crosses a loop's back edge as it is.
static Type registerType(FragType frag) {
  Type element = frag.getElementType();
  unsigned bits = element.getIntOrFloatBitWidth();
  bool packs = bits > 1 && bits < 32 && bits * frag.getLayout().registerCount() % 32 == 0;
  return packs ? IntegerType::get(frag.getContext(), 32) : heldAs(element);
}

Values KernelLowering::getAs(Value frag, Type type) {
  return reinterpret(builder, lowered.at(frag), type);
}

Values KernelLowering::getElements(Value frag) {
  return getAs(frag, heldAs(fragOf(frag.getType()).getElementType()));
}

void KernelLowering::setRegisters(Value frag, ValueRange registers) {
  lowered[frag] = reinterpret(builder, registers, registerType(fragOf(frag.getType())));
}

Values KernelLowering::flatten(ValueRange values) {
  Values flat;
  for (Value value : values)
    flat.append(lowered.at(value));
  return flat;
}

static size_t flatSize(Type type) {
  constexpr size_t viewFields = 5;
  FragType frag = fragOf(type);
  if (!frag)
    return isa<ViewType>(type) ? viewFields : 1;
  return frag.getLayout().registerCount() * frag.getElementType().getIntOrFloatBitWidth() /
         registerType(frag).getIntOrFloatBitWidth();
}

void KernelLowering::unflatten(ValueRange values, ValueRange flat) {
  for (Value value : values) {
    size_t size = flatSize(value.getType());
    lowered[value] = flat.take_front(size);
    flat = flat.drop_front(size);
  }
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

KernelLowering::KernelLowering(KernelOp kernel)
    : kernel(kernel), target(*findTarget(kernel.getTarget())), builder(kernel.getLoc(), kernel) {}

LLVM::LLVMFuncOp KernelLowering::declareFunction() {
  MLIRContext *context = builder.getContext();
  SmallVector<Type> parameters;
  for (Type type : kernel.getArgumentTypes()) {
    if (isa<BufferType>(type))
      type = pointerTo(NVVM::NVVMMemorySpace::Global, context);
    else if (isa<TensorMapType>(type))
      type = LLVM::LLVMPointerType::get(context);
    parameters.push_back(type);
  }
  auto function = LLVM::LLVMFuncOp::create(
      builder, kernel.getName(),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(context), parameters));

  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    if (!isa<TensorMapType>(type))
      continue;
    // Without `grid_constant` the map would be copied to local memory, where TMA cannot read it.
    Type bytes = LLVM::LLVMArrayType::get(builder.getI8Type(), 128);
    function.setArgAttr(index, LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(bytes));
    function.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                        builder.getI64IntegerAttr(64));
    function.setArgAttr(index, NVVM::NVVMDialect::getGridConstantAttrName(), builder.getUnitAttr());
  }

  auto alongX = [&](int size) { return builder.getDenseI32ArrayAttr({size, 1, 1}); };
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), builder.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(), alongX(kernel.getWarps() * warpSize));
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    builder.getI32IntegerAttr(kernel.getBlocksPerSm()));
  if (kernel.getCluster() > 1)
    function->setAttr(NVVM::NVVMDialect::getClusterDimAttrName(), alongX(kernel.getCluster()));
  return function;
}

LogicalResult KernelLowering::run() {
  constexpr int namedBarriers = 16;
  Block *entry = declareFunction().addEntryBlock(builder);
  builder.setInsertionPointToStart(entry);
  unflatten(kernel.getArguments(), entry->getArguments());
  sharedBase = LLVM::AddressOfOp::create(
      builder, pointerTo(NVVM::NVVMMemorySpace::Shared, builder.getContext()), sharedSymbol);
  group = {.index = constant(0),
           .thread = NVVM::ThreadIdXOp::create(builder, builder.getI32Type()),
           .warps = int(kernel.getWarps())};
  lowerBlock(kernel.getBody().front());
  for (TmemRingOp ring : kernel.getOps<TmemRingOp>())
    if (ring.allocates())
      freeTensorMemory(ring);
  LLVM::ReturnOp::create(builder, ValueRange());
  if (nextBarrier > namedBarriers)
    return kernel.emitOpError("needs ")
           << nextBarrier << " named barriers for its roles, and a block has " << namedBarriers;
  return success();
}

/// Each block waits for its own ring loads, so that a rare branch's loads do not slow the loop.
void KernelLowering::lowerBlock(Block &block) {
  bool isLoading = false;
  for (Operation &op : block) {
    if (isLoading && op.walk([](ReleaseOp) { return WalkResult::interrupt(); }).wasInterrupted()) {
      finishLoads();
      isLoading = false;
    }
    if (!op.hasTrait<OpTrait::IsTerminator>())
      lowerOp(&op);
    isLoading |= mayLoadFromTmaStage(op);
  }
  if (isLoading && !isa<KernelOp, RoleOp>(block.getParentOp()))
    finishLoads();
}

void KernelLowering::lowerOp(Operation *op) {
  builder.setLoc(op->getLoc());
  llvm::TypeSwitch<Operation *>(op)
      .Case<scf::ForOp, scf::IfOp, RolesOp, WorkOp, ClusterIndexOp, RankOp, SyncOp, TurnOp,
            TicketOp, RingOp, AcquireOp, CommitOp, WaitOp, ReleaseOp, SkipOp, CloseOp, AllocOp,
            ReuseOp, SubviewOp, LoadOp, StoreOp, GatherOp, ScatterOp, ViewOp, CopyOp, CopyWindowsOp,
            CopyGatherOp, CopyRowsOp, CopyOutOp, DrainOp, PublishOp, FetchOp, MmaOp, AwaitOp, PinOp,
            MapOp, ReduceOp, ReduceOwnOp, AnyOp, ScanOp, SliceOp, TransposeOp, GridDepOp,
            PrefetchOp, LeaveOp, JoinOp, ReduceSegmentsOp, DequantizeOp, ScaledMmaOp, AdvanceOp,
            FaultOp, ScheduleBarrierOp, TmemRingOp, TmemMmaOp, TmemLoadOp, TmemStoreOp,
            GatherSharedOp, ScatterSharedOp>([&](auto known) { lower(known); })
      .Default([&](Operation *scalar) {
        unflatten(scalar->getResults(), lowerScalar(*scalar, flatten(scalar->getOperands())));
      });
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

namespace {
struct TileToNvvm : impl::TileToNvvmBase<TileToNvvm> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto builder = Builder::atBlockBegin(module.getLoc(), module.getBody());
    LLVM::GlobalOp::create(builder, LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
                           /*isConstant=*/false, LLVM::Linkage::External, sharedSymbol, Attribute(),
                           /*alignment=*/1024,
                           static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
    for (KernelOp kernel : llvm::make_early_inc_range(module.getOps<KernelOp>())) {
      if (failed(checkLowerable(kernel)) || failed(KernelLowering(kernel).run()))
        return signalPassFailure();
      kernel.erase();
    }
  }
};
} // namespace

} // namespace warpsmith::lower
