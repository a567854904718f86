#include "arch-tables/Target.h"
#include "dialects/tile/TileOps.h"
#include "passes/lower/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {
#define GEN_PASS_DEF_ALLOCATESHARED
#include "passes/lower/Passes.h.inc"

namespace {

/// Space for `op`, whose attribute `name` receives the offset.
struct Request {
  Operation *op;
  StringAttr name;
  int bytes;
  int alignment;
};

int groupsRunning(Operation *op) {
  auto role = op->getParentOfType<RoleOp>();
  return role ? role.getGroups() : 1;
}

SmallVector<Request> collectRequests(KernelOp kernel) {
  constexpr int barrierBytes = 8, widestSwizzle = 1024;
  SmallVector<Request> requests;
  auto perGroup = [&](auto op, int bytes, int alignment) {
    requests.push_back({op, op.getOffsetAttrName(), bytes * groupsRunning(op), alignment});
  };
  auto addBarriers = [&](auto ring, int groups) {
    int bytes = groups * 2 * ring.getType().getStages() * barrierBytes;
    requests.push_back({ring, ring.getBarriersAttrName(), bytes, barrierBytes});
  };
  kernel.walk([&](Operation *user) {
    llvm::TypeSwitch<Operation *>(user)
        .Case(
            [&](AllocOp op) { perGroup(op, op.getType().getBytes(), op.getType().getAlignment()); })
        .Case([&](RingOp op) {
          RingType ring = op.getType();
          perGroup(op, ring.getBytes(), widestSwizzle);
          if (ring.getEngine() == CopyEngine::Tma)
            addBarriers(op, /*groups=*/1);
        })
        .Case([&](TmemRingOp op) {
          // The allocation leaves its address here.
          if (op.allocates())
            perGroup(op, sizeof(int32_t), sizeof(int32_t));
          addBarriers(op, op.getGroups());
        })
        .Case<ReduceOp, ScanOp>([&](auto op) {
          if (int bytes = op.getSharedBytes())
            perGroup(op, bytes, 16);
        })
        .Case([&](TicketOp op) { perGroup(op, sizeof(int32_t), sizeof(int32_t)); });
  });
  return requests;
}

LogicalResult allocate(KernelOp kernel) {
  // The strictest alignment goes first, and within it what also ends aligned, so that none is paid
  // for in padding.
  std::multimap<std::pair<int, bool>, Request, std::greater<>> byAlignment;
  for (Request request : collectRequests(kernel))
    byAlignment.emplace(std::pair(request.alignment, request.bytes % request.alignment == 0),
                        request);
  Builder builder(kernel);
  int64_t end = 0;
  for (const Request &request : llvm::make_second_range(byAlignment)) {
    int64_t offset = llvm::alignTo(end, request.alignment);
    request.op->setAttr(request.name, builder.getI32IntegerAttr(offset));
    end = offset + request.bytes;
  }
  kernel.setSharedBytes(end);

  const Target &target = *findTarget(kernel.getTarget());
  if (end > target.sharedBytesPerBlock)
    return kernel.emitOpError("needs ") << end << " bytes of shared memory, and " << target.name
                                        << " has " << target.sharedBytesPerBlock;
  return success();
}

struct AllocateShared : impl::AllocateSharedBase<AllocateShared> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>())
      if (failed(allocate(kernel)))
        signalPassFailure();
  }
};

} // namespace
} // namespace warpsmith::lower
