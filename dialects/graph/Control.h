// The ops that the host carries out between launches. Each ends one *stage* of its function and
// begins the next. No kernel spans two stages, and each stage has its own part of the workspace.

#pragma once

#include "dialects/graph/GraphOps.h"

#include "mlir/IR/SymbolTable.h"

#define GET_OP_CLASSES
#include "dialects/graph/Control.h.inc"

namespace warpsmith::graph {

/// The symbol that holds a run's seed for random numbers.
inline constexpr llvm::StringLiteral seedSymbol = "$seed";

inline bool isControl(mlir::Operation *op) { return mlir::isa<ReadOp, LoopOp>(op); }

inline bool hasControl(mlir::func::FuncOp function) {
  return llvm::any_of(function.getOps(), [](mlir::Operation &op) { return isControl(&op); });
}

/// Whether no control op lies between two ops of one function.
inline bool areInOneStage(mlir::Operation *earlier, mlir::Operation *later) {
  return llvm::none_of(llvm::make_range(earlier->getIterator(), later->getIterator()),
                       [](mlir::Operation &op) { return isControl(&op); });
}

/// The symbols that have a value only after `op`, including those of a loop's body.
llvm::SmallVector<llvm::StringRef> getDefinedSymbols(mlir::Operation *op);

/// The ops of one type in a function and in the bodies of its loops, in the order of a run.
template <typename Op>
llvm::SmallVector<Op> collectOps(mlir::func::FuncOp function) {
  llvm::SmallVector<Op> ops;
  for (mlir::Operation &op : function.getOps()) {
    if constexpr (std::is_pointer_v<Op>)
      ops.push_back(&op);
    else if (auto wanted = mlir::dyn_cast<Op>(op))
      ops.push_back(wanted);
    if (auto loop = mlir::dyn_cast<LoopOp>(op))
      llvm::append_range(ops, collectOps<Op>(loop.getFunction()));
  }
  return ops;
}

/// The requirements of a function, by the control op after which all their symbols are known. Null
/// stands for the start of the function.
llvm::DenseMap<mlir::Operation *, llvm::SmallVector<RequireAttr>>
placeRequirements(mlir::func::FuncOp function);

} // namespace warpsmith::graph
