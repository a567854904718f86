// Dependent launch, the early end of a block, and faults.

#include "passes/lower/InlinePtx.h"
#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

void KernelLowering::lower(GridDepOp op) {
  NVVM::GriddepcontrolOp::create(builder, op.getAction() == GridAction::Wait
                                              ? NVVM::GridDepActionKind::wait
                                              : NVVM::GridDepActionKind::launch_dependents);
}

/// Whether loads may be marked read-only. LLVM and ptxas can hoist those above the grid wait.
bool KernelLowering::isReadOnly(Value buffer) { return !isDependent || kernel.isConstant(buffer); }

void KernelLowering::lower(PrefetchOp op) {
  emitIf(builder, thread().equals(0), [&] {
    Value start = advance(builder, get(op.getBuffer()), getInt(op.getOffset()));
    NVVM::CpAsyncBulkPrefetchOp::create(builder, start, get(op.getSize()), Value());
  });
}

void KernelLowering::lower(LeaveOp op) {
  emitIf(builder, get(op.getCondition()), [&] { NVVM::Exit::create(builder); });
}

void KernelLowering::lower(FaultOp op) {
  Value value = get(op.getValue());
  if (value.getType().isF32())
    value = arith::BitcastOp::create(builder, builder.getI64Type(),
                                     arith::ExtFOp::create(builder, builder.getF64Type(), value));
  ptx::reportIf(builder, get(op.getCondition()), get(op.getRecord()), getInt(op.getCheck()).toI64(),
                Int(builder, value).toI64());
}

} // namespace warpsmith::lower
