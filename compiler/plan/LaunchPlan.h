// One target's launch plan: for each op-kind, which kernel runs when, and with which arguments.
//
// A stage's part of the workspace holds its intermediates, then its kernels' counters, then one
// scratch area that each kernel has to itself while it runs.

#pragma once

#include "compiler/arbiter/Buckets.h"
#include "compiler/plan/Interface.h"
#include "dialects/tile/TileOps.h"

namespace warpsmith::plan {

/// A kernel of the plan, and the values of an op's bucket extent that it runs.
struct KernelUse {
  uint32_t index;
  mutable tile::KernelOp kernel;
  llvm::ArrayRef<arbiter::Sizes> sizes;
};

struct PlannedOp {
  mutable graph::OpKind op;
  std::string name;
  Dim bucketExtent;
  llvm::SmallVector<KernelUse> uses;
};

/// Fills in the operations and the workspace size of `plan`. `ops` are in the order of a run.
void planLaunches(Interface &interface, mlir::func::FuncOp model, llvm::ArrayRef<PlannedOp> ops,
                  runtime::TargetPlan &plan);

} // namespace warpsmith::plan
